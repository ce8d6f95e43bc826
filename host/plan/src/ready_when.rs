//! The `readyWhen` of a `dependents` entry: a CEL expression whose cost is bounded.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, operators};
use cel::{Context, Env, ExecutionError, IdedExpr, RuntimeOptions};
use serde_json::Value;
use trimtab_object::is_outdated;

use crate::{Object, text};

const MAX_BYTES: usize = 1024;
const MAX_DEPTH: usize = 32;
const MAX_NESTING: u16 = 12;
const MAX_VARIABLES: usize = 32;
const MAX_ITERATIONS: usize = 10_000;
/// The bytes that loops may read over and over.
const MAX_REREAD: usize = 16 << 20;
const PARSER_STACK: usize = 64 << 20;
const TYPES: [&str; 9] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "uint"];

static STANDARD: LazyLock<Arc<Env>> = LazyLock::new(|| environment(MAX_ITERATIONS));

#[derive(Debug, PartialEq)]
pub(crate) struct ReadyWhen {
    source: String,
    expression: IdedExpr,
    rereads: usize,
}

impl ReadyWhen {
    pub fn new(source: &str) -> Result<Self, String> {
        if source.len() > MAX_BYTES {
            return Err(format!("has {} bytes; the limit is {MAX_BYTES}", source.len()));
        }
        // The generated parser needs more stack than the caller may have. The thread also contains a panic.
        let owned = source.to_owned();
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK).spawn(move || Self::parse(owned));
        let parser = parser.map_err(|error| format!("cannot be parsed now: {error}"))?;
        parser.join().map_err(|_| "is not valid CEL")?
    }

    fn parse(source: String) -> Result<Self, String> {
        let parsed = STANDARD.parser().max_recursion_depth(MAX_NESTING).parse(&source);
        let expression = parsed.map_err(|failure| match failure.errors.first() {
            Some(error) => {
                format!("is not valid CEL at {}:{}: {}", error.pos.0, error.pos.1, text::line(&error.msg, 200))
            }
            None => "is not valid CEL".into(),
        })?;
        let mut survey = Survey::default();
        survey.visit(&expression, 0)?;
        Ok(Self { source, rereads: survey.rereads, expression })
    }

    /// An error is the rest of a sentence that starts with the object's name. It quotes no value of the object.
    pub fn check(&self, live: &Value) -> Result<(), String> {
        let (mut object, mut bytes) = (live.clone(), 0);
        object.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("managedFields"));
        let conditions = object.pointer_mut("/status/conditions").and_then(Value::as_array_mut);
        for outdated in conditions.into_iter().flatten().filter(|condition| is_outdated(condition, live)) {
            *outdated = serde_json::json!({"type": outdated["type"], "status": "Unknown", "reason": "", "message": ""});
        }
        let object = convert(&object, &mut bytes);
        let affordable = MAX_REREAD / bytes.saturating_mul(self.rereads).max(1);
        let env = if affordable < MAX_ITERATIONS { environment(affordable.max(1)) } else { STANDARD.clone() };
        let result = catch_unwind(AssertUnwindSafe(|| {
            let mut context = Context::with_env(env);
            context.add_variable_from_value("self", object);
            context.resolve(&self.expression)
        }));
        let why = match result {
            Ok(Ok(cel::Value::Bool(true))) => return Ok(()),
            Ok(Ok(cel::Value::Bool(false))) => return Err("does not meet readyWhen".into()),
            Ok(Ok(_)) => "the result is neither true nor false".into(),
            Ok(Err(ExecutionError::NoSuchKey(key))) if self.source.contains(&**key) => format!("it has no {key}"),
            Ok(Err(ExecutionError::NoSuchOverload(overload))) => overload.to_string(),
            Ok(Err(ExecutionError::IterationBudgetExceeded { .. })) => "the expression costs too much".into(),
            _ => "the expression fails on it".into(),
        };
        Err(format!("does not meet readyWhen: {why}"))
    }
}

fn environment(iterations: usize) -> Arc<Env> {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(iterations as u64));
    env.into()
}

/// Adds about the size of the value to `bytes`. Whole numbers are `int`, as in Kubernetes.
fn convert(value: &Value, bytes: &mut usize) -> cel::Value {
    *bytes += 16 + value.text().len() + value.members().map(|(name, _)| name.len()).sum::<usize>();
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| cel::Value::Float(number.as_f64().unwrap_or_default()), cel::Value::Int)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(|item| convert(item, bytes))).into(),
        Value::Object(fields) => {
            HashMap::<_, _>::from_iter(fields.iter().map(|(name, field)| (name.clone(), convert(field, bytes)))).into()
        }
    }
}

/// Checks the names in an expression, and that its cost follows from the object's size and the number of iterations.
#[derive(Default)]
struct Survey<'e> {
    /// The variables of the enclosing loops, innermost last.
    loops: Vec<&'e str>,
    variables: usize,
    /// Uses, within a loop, of a variable from outside it. Each may read the whole object in every iteration.
    rereads: usize,
}

impl<'e> Survey<'e> {
    fn visit(&mut self, node: &'e IdedExpr, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("is more than {MAX_DEPTH} levels deep"));
        }
        let parts: Vec<&IdedExpr> = match &node.expr {
            Expr::Literal(_) => Vec::new(),
            Expr::Ident(name) => return self.name(name),
            Expr::Select(select) => vec![&select.operand],
            Expr::List(list) => list.elements.iter().collect(),
            Expr::Map(map) => Vec::from_iter(map.entries.iter().flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            })),
            Expr::Call(CallExpr { func_name, target, args }) => {
                if func_name.starts_with(char::is_alphabetic) && STANDARD.function(func_name).is_none() {
                    return Err(format!("calls {func_name}, which is not available"));
                }
                target.as_deref().into_iter().chain(args).collect()
            }
            Expr::Comprehension(each) => {
                // A variable that is bound to a computed value could double in size with each loop.
                if !is_plain(&each.iter_range) || !is_plain(&each.accu_init) || !each.accu_var.starts_with('@') {
                    return Err(
                        "loops over a computed value; use a field, a filter of one, or a list of constants".into()
                    );
                }
                self.visit(&each.iter_range, depth + 1)?;
                self.visit(&each.accu_init, depth + 1)?;
                self.loops.push(&each.iter_var);
                [&each.loop_cond, &each.loop_step, &each.result]
                    .iter()
                    .try_for_each(|part| self.visit(part, depth + 1))?;
                self.loops.pop();
                Vec::new()
            }
            Expr::Struct(_) | Expr::Unspecified => return Err("builds a message, which is not available".into()),
        };
        parts.into_iter().try_for_each(|part| self.visit(part, depth + 1))
    }

    fn name(&mut self, name: &str) -> Result<(), String> {
        if name != "self" && !self.loops.contains(&name) {
            let is_known = name.starts_with('@') || TYPES.contains(&name);
            return if is_known { Ok(()) } else { Err(format!("uses {name}, but the object is called self")) };
        }
        self.variables += 1;
        self.rereads += usize::from(self.loops.last().is_some_and(|innermost| *innermost != name));
        if self.variables > MAX_VARIABLES {
            return Err(format!("uses variables more than {MAX_VARIABLES} times"));
        }
        Ok(())
    }
}

/// Whether the value is a constant, or no more than a part of a variable.
fn is_plain(node: &IdedExpr) -> bool {
    match &node.expr {
        Expr::Literal(_) | Expr::Ident(_) => true,
        Expr::Select(select) => is_plain(&select.operand),
        Expr::List(list) => list.elements.iter().all(|item| matches!(item.expr, Expr::Literal(_))),
        Expr::Map(map) => map.entries.is_empty(),
        Expr::Call(call) => {
            [operators::INDEX, operators::OPT_INDEX, operators::OPT_SELECT, "orValue"].contains(&&*call.func_name)
                && call.target.as_deref().into_iter().chain(&call.args).all(is_plain)
        }
        Expr::Comprehension(each) => is_filter(each),
        Expr::Struct(_) | Expr::Unspecified => false,
    }
}

/// The step of `filter` is `test ? result + [item] : result`.
fn is_filter(each: &ComprehensionExpr) -> bool {
    fn second(node: &IdedExpr) -> Option<&IdedExpr> {
        if let Expr::Call(call) = &node.expr { call.args.get(1) } else { None }
    }
    let is_item = |node: &IdedExpr| matches!(&node.expr, Expr::Ident(name) if *name == each.iter_var);
    let added = second(&each.loop_step).and_then(second).map(|added| &added.expr);
    matches!(added, Some(Expr::List(list)) if matches!(&list.elements[..], [only] if is_item(only)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_expression_is_met_or_says_why_not_without_a_value() {
        let conditions = json!([
            {"type": "New", "status": "True", "observedGeneration": 2},
            {"type": "Old", "status": "True", "observedGeneration": 1},
        ]);
        let live = json!({
            "metadata": {"generation": 2}, "data": {"password": "hunter2"}, "many": Vec::from_iter(0..2000),
            "spec": {"size": 3}, "status": {"phase": "Up", "size": 3, "conditions": conditions},
        });
        for (source, wanted) in [
            ("true", "met"),
            ("self.status.phase in ['Up', 'Done'] && self.status.size + 1 > self.spec.size", "met"),
            ("has(self.status.phase) && self.status.phase.startsWith('U') && type(self.spec.size) == int", "met"),
            ("self.?status.?conditions.orValue([]).exists(c, c.type == 'New' && c.status == 'True')", "met"),
            ("['New'].all(t, self.status.conditions.exists(c, c.type == t))", "met"),
            ("'New' in self.status.conditions.map(c, c.type) && size(self.many) == 2000", "met"),
            ("self.many.all(n, n >= 0)", "met"),
            ("self.status.conditions.filter(c, c.type == 'Old').all(c, c.status == 'True')", "readyWhen"),
            ("self.status.phase == 'Down'", "readyWhen"),
            ("self.status.address != ''", "it has no address"),
            ("self.status.phase", "neither true nor false"),
            ("self.spec[self.data.password] == 1", "fails on it"),
            ("int(self.data.password) == 1", "fails on it"),
            ("self.spec.size / 0 == 9223372036854775807 + self.spec.size", "fails on it"),
            ("self.many.all(a, self.many.all(b, true))", "costs too much"),
            ("self.many.all(a, self == self)", "costs too much"),
        ] {
            let got = ReadyWhen::new(source).expect(source).check(&live).err().unwrap_or("met".into());
            assert!(got.ends_with(wanted) && !got.contains("hunter2"), "{source}: {got}");
        }
    }

    #[test]
    fn the_deepest_expressions_run_in_half_of_a_threads_stack() {
        for (open, close) in [("[1].all(x, ", ")"), ("1 + ", ""), ("int(", ")"), ("true ? 1 : ", ""), ("", ".a")] {
            let nested = |times| ReadyWhen::new(&format!("{}self{}", open.repeat(times), close.repeat(times))).ok();
            let deepest = (1..).map_while(nested).last().unwrap();
            let check = std::thread::Builder::new().stack_size(1 << 20).spawn(move || deepest.check(&json!({})));
            assert!(check.unwrap().join().unwrap().is_err(), "{open}");
        }
    }

    #[test]
    fn a_bad_expression_is_refused() {
        let nested = |open: &str, close: &str, times| format!("{}1{}", open.repeat(times), close.repeat(times));
        for (source, wanted) in [
            (String::new(), "not valid CEL"),
            ("self.status.phase ==".into(), "not valid CEL at 1:"),
            ("'\\u12' == \u{0}é".into(), "not valid CEL"),
            ("status.phase == 'Up'".into(), "uses status, but"),
            ("self.name.matches('a')".into(), "calls matches"),
            ("self.a.map(x, x + x).all(x, true)".into(), "computed value"),
            ("[self.a + self.a].all(x, true)".into(), "computed value"),
            (["self.a"; 33].join("||"), "more than 32 times"),
            (" ".repeat(1025), "the limit is 1024"),
            (nested("(", ")", 500), ""),
            (nested("[", "]", 500), ""),
            (nested("{1:", "}", 250), ""),
            (nested("1?1:", "", 250), ""),
            (nested("1+", "", 500), ""),
            (format!("self{}", ".a".repeat(500)), ""),
            (format!("self{}", "[0]".repeat(300)), ""),
        ] {
            let fault = ReadyWhen::new(&source).expect_err(&source);
            assert!(fault.contains(wanted), "{source}: {fault}");
        }
    }
}
