//! Turns a plugin's failures into problems to report on its parent.

use trimtab_contract::{CallError, Failure};
use trimtab_controller::Context;
use trimtab_plan::{Problem, Reason};

pub fn plugin_error(message: String) -> Problem {
    Reason::PluginError.because(message).retried()
}

pub fn call_problem(error: CallError) -> Problem {
    match error {
        CallError::Trapped(message) => Reason::PluginTrapped.because(message).retried(),
        CallError::LimitExceeded(message) => Reason::LimitExceeded.because(message).retried(),
    }
}

pub fn failure_problem(failure: &Failure) -> Problem {
    Problem { retry: !failure.terminal, ..Reason::PluginError.because(&failure.message) }
}

pub fn sanitized(context: &Context, problem: Problem) -> Problem {
    Problem { message: context.sanitize(&problem.message), ..problem }
}
