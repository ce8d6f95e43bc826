//! As much of WASI preview 1 as a runtime needs to start. Its answers are fixed, so that one source gives one module.

use wasmi::{Caller, Error, ExternType, Linker, Module, Val};

use crate::determinism::FIXED_TIME;

const PROGRAM: &[u8] = b"plugin\0";
const MAX_PRINTED: usize = 4096;
const BAD_DESCRIPTOR: i32 = 8;
const NOT_IMPLEMENTED: i32 = 52;

#[derive(Default)]
pub struct Surroundings {
    printed: Vec<u8>,
    draws: usize,
    /// The monotonic clock, in nanoseconds. It stays below that of any later call.
    ticks: u64,
}

impl Surroundings {
    /// The first draw seeds the runtime's generator, which the SDK seeds again for each call.
    pub fn has_drawn_secret(&self) -> bool {
        self.draws > 1
    }

    pub fn printed(&self) -> String {
        String::from_utf8_lossy(&self.printed).into_owned()
    }

    /// Returns the errno. `None` if the function is not for now, or an address is out of bounds.
    fn answer(&mut self, name: &str, arguments: &[usize], memory: &mut [u8]) -> Option<i32> {
        let word = |memory: &[u8], at: usize| Some(u32::from_le_bytes(*memory.get(at..)?.first_chunk()?) as usize);
        let put = |memory: &mut [u8], at: usize, bytes: &[u8]| {
            memory.get_mut(at..at + bytes.len()).map(|place| place.copy_from_slice(bytes))
        };
        let put_word = |memory: &mut [u8], at, value: usize| put(memory, at, &(value as u32).to_le_bytes());
        match (name, arguments) {
            ("args_sizes_get", &[count, size]) => {
                put_word(memory, count, 1).and(put_word(memory, size, PROGRAM.len()))?
            }
            ("args_get", &[list, text]) => put_word(memory, list, text).and(put(memory, text, PROGRAM))?,
            ("environ_sizes_get", &[count, size]) => put_word(memory, count, 0).and(put_word(memory, size, 0))?,
            ("environ_get" | "sched_yield", _) => {}
            ("clock_time_get", &[0, _, into]) => put(memory, into, &(FIXED_TIME.as_nanos() as u64).to_le_bytes())?,
            ("clock_time_get", &[_, _, into]) => {
                self.ticks += 1;
                put(memory, into, &self.ticks.to_le_bytes())?;
            }
            ("random_get", &[into, length]) => {
                self.draws += 1;
                memory.get_mut(into..into + length).filter(|_| !self.has_drawn_secret())?.fill(1);
            }
            ("fd_write", &[_, parts, count, written]) => {
                let mut total = 0;
                for part in (parts..).step_by(8).take(count) {
                    let (start, length) = (word(memory, part)?, word(memory, part + 4)?);
                    let room = MAX_PRINTED.saturating_sub(self.printed.len());
                    self.printed.extend(memory.get(start..start + length)?.iter().take(room));
                    total += length;
                }
                put_word(memory, written, total)?;
            }
            ("fd_prestat_get", _) => return Some(BAD_DESCRIPTOR),
            _ if name.starts_with("fd_") || name.starts_with("path_") => return Some(NOT_IMPLEMENTED),
            _ => return None,
        }
        Some(0)
    }
}

pub fn linker(module: &Module) -> anyhow::Result<Linker<Surroundings>> {
    let mut linker = Linker::new(module.engine());
    linker.allow_shadowing(true);
    for import in module.imports() {
        let (ExternType::Func(shape), name) = (import.ty(), import.name().to_owned()) else { continue };
        let call = move |mut caller: Caller<'_, Surroundings>, arguments: &[Val], results: &mut [Val]| {
            let arguments =
                Vec::from_iter(arguments.iter().map(|value| value.i32().unwrap_or(0).cast_unsigned() as usize));
            let memory = caller.get_export("memory").and_then(|export| export.into_memory());
            let (memory, surroundings) =
                memory.ok_or_else(|| Error::new("it has no memory"))?.data_and_store_mut(&mut caller);
            let errno = surroundings.answer(&name, &arguments, memory);
            results.fill(Val::I32(errno.ok_or_else(|| Error::new(format!("it calls {name} as it starts")))?));
            Ok(())
        };
        linker.func_new(import.module(), import.name(), shape.clone(), call)?;
    }
    Ok(linker)
}
