//! Why a request failed, and when to make it again.

use std::thread;
use std::time::{Duration, Instant};

use super::DorisSink;
use crate::SinkError;

const ATTEMPTS: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const MAX_QUOTED_CHARS: usize = 600;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// The fault may go away, so the request is made a few more times.
    Transient,
    /// Doris is still at work, so the request is repeated until the silence limit.
    Pending,
    /// Doris committed something other than what was sent, under the label.
    Miscounted,
    /// Another attempt would fail in the same way.
    Permanent,
}

/// Has no `Debug` or `Display`, as a server's words may hold the password.
pub(super) struct Failure {
    pub(super) kind: Kind,
    pub(super) problem: String,
    pub(super) next_step: String,
}

pub(super) type Attempt<T> = Result<T, Failure>;

impl Kind {
    pub(super) fn because(self, problem: impl ToString, next_step: impl ToString) -> Failure {
        Failure { kind: self, problem: problem.to_string(), next_step: next_step.to_string() }
    }
}

impl Failure {
    /// A refusal in Doris's words, of this kind unless it is about the login.
    pub(super) fn refusal(kind: Kind, words: &str) -> Self {
        let signs = ["unauthorized", "not_authorized", "access denied", "command denied"];
        let (problem, lower) = (format!("Doris answered: {words}"), words.to_lowercase());
        if lower.contains("you need") && lower.contains("admin") {
            let next_step = "with enable_all_http_auth on, Doris runs statements over HTTP only for \
                             administrators, so grant the user ADMIN_PRIV, or turn that off";
            return Kind::Permanent.because(problem, next_step);
        }
        // The password has passed the front end's own check by the time that its driver fails.
        if ["java.sql.", "access denied for user", "127.0.0.1", "using password"]
            .iter()
            .all(|sign| lower.contains(sign))
        {
            let next_step = "the front end runs statements by logging in again from 127.0.0.1, so \
                             create the user for that host too, with the same password and grants";
            return Kind::Permanent.because(problem, next_step);
        }
        if signs.iter().any(|sign| lower.contains(sign)) {
            let next_step = "check the user, its privileges and hosts, and the password in the URL \
                             or in DORIS_PASSWORD";
            return Kind::Permanent.because(problem, next_step);
        }
        if lower.contains("replication num") {
            return kind.because(problem, "set replicas in the URL to at most the back ends");
        }
        kind.because(problem, "put that right, and try again")
    }

    /// The problem in few enough words, without the password or control characters.
    pub(super) fn printable_problem(&self, sink: &DorisSink) -> String {
        let problem = sink.address.login.hidden_in(&self.problem);
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        problem.chars().take(MAX_QUOTED_CHARS).map(printable).collect()
    }

    /// `action` is what was tried, as a verb and its object.
    pub(super) fn into_error(self, sink: &DorisSink, action: &str) -> SinkError {
        let problem = self.printable_problem(sink);
        let (place, next_step) = (&sink.destination, self.next_step);
        SinkError::destination_failed(format!("cannot {action} in {place}: {problem}; {next_step}"))
    }
}

/// Repeats `attempt`, with pauses that double, for as long as its failures' kinds allow.
pub(super) fn retry<T>(sink: &DorisSink, mut attempt: impl FnMut() -> Attempt<T>) -> Attempt<T> {
    let (started, mut pause, mut failures) = (Instant::now(), sink.back_off, 0);
    loop {
        let failure = match attempt() {
            Ok(done) => return Ok(done),
            Err(failure) => failure,
        };
        failures += u32::from(failure.kind == Kind::Transient);
        match failure.kind {
            Kind::Transient if failures < ATTEMPTS => {}
            Kind::Pending if started.elapsed() < sink.silence_limit => {}
            _ => return Err(failure),
        }
        thread::sleep(pause);
        pause = pause.saturating_mul(2).min(LONGEST_PAUSE.max(sink.back_off));
    }
}
