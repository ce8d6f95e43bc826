//! Which optional hooks a script defines. A component's exports must be known before it is built.

const OPTIONAL: [(&str, &str); 3] = [("finalize", "finalizer"), ("validate", "validator"), ("mutate", "mutator")];

/// Each hook with its interface. If this misses a hook, the SDK fails the build.
pub fn defined(source: &str) -> Vec<(&'static str, &'static str)> {
    let heads = source.trim_start_matches('\u{feff}').lines().filter_map(|line| {
        let rest = ["def ", "export "].iter().find_map(|start| line.strip_prefix(start));
        let imported = || Some(line.strip_prefix("from ")?.split_once(" import ")?.1);
        rest.or_else(imported)?.split(['(', '=', ':', '"', '\'', '#', '/']).next()
    });
    let words: Vec<&str> = heads.flat_map(|head| head.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    OPTIONAL.into_iter().filter(|(hook, _)| words.contains(hook)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_definition_at_the_top_counts() {
        for source in [
            "def mutate(cx):",
            "from hooks import a, mutate",
            "export const mutate = f",
            "export { mutate } from './x'",
        ] {
            assert_eq!(super::defined(source), [("mutate", "mutator")], "{source}");
        }
        for source in
            ["# def mutate(", "  def mutate(self):", "def mutate_all():", "def f(mutate):", "from mutate import x"]
        {
            assert_eq!(super::defined(source), [], "{source}");
        }
    }
}
