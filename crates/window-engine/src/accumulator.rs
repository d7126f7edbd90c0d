//! What a window keeps of its events.

use sessionize_core::codec::{Codec, DecodeError, Decoder};
use sessionize_core::state::StateError;
use sessionize_core::time::Span;

/// A summary of events. The default value is the summary of none.
///
/// Results are independent of arrival order if `add` and `merge` are. A tumbling window counts as
/// unchanged if its encoding is.
pub trait Accumulator: Default + Codec {
    /// One event.
    type Input<'a>;
    /// What the events come to.
    type Output<'a>
    where
        Self: 'a;

    /// Takes in one event.
    fn add(&mut self, input: Self::Input<'_>);

    /// Takes in all the events of `other`.
    fn merge(&mut self, other: &Self);

    /// The result so far.
    fn finalize(&self) -> Self::Output<'_>;

    /// Whether it holds no events.
    fn is_empty(&self) -> bool;
}

/// An accumulator that can give events back, as a count or a sum can and a minimum cannot.
pub trait Retractable: Accumulator {
    /// Undoes an [`add`](Accumulator::add) of the same event.
    fn remove(&mut self, input: Self::Input<'_>);

    /// Undoes a [`merge`](Accumulator::merge) of the same events.
    fn unmerge(&mut self, other: &Self);
}

/// Figures over all that a group ever received, whichever sessions it fell into.
pub trait Totals<A>: Default + Codec {
    /// Takes in a fragment.
    fn add(&mut self, fragment: &A);

    /// Hears that a session was added, with a `change` of 1, or retracted, with -1. A batch does this
    /// to totals of its own, which it then merges in, so such a count must be signed.
    fn count_session(&mut self, _span: Span, _session: &A, _change: i64) {}

    /// Takes in other totals of the same group.
    fn merge(&mut self, other: &Self);
}

impl<A> Totals<A> for () {
    fn add(&mut self, _: &A) {}

    fn merge(&mut self, (): &Self) {}
}

/// The number of events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count(pub u64);

impl Accumulator for Count {
    type Input<'a> = ();
    type Output<'a> = u64;

    fn add(&mut self, (): ()) {
        self.0 = self.0.saturating_add(1);
    }

    fn merge(&mut self, other: &Self) {
        self.0 = self.0.saturating_add(other.0);
    }

    fn finalize(&self) -> u64 {
        self.0
    }

    fn is_empty(&self) -> bool {
        self.0 == 0
    }
}

impl Retractable for Count {
    fn remove(&mut self, (): ()) {
        self.0 = self.0.saturating_sub(1);
    }

    fn unmerge(&mut self, other: &Self) {
        self.0 = self.0.saturating_sub(other.0);
    }
}

impl Codec for Count {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }

    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        self.0.decode(input)
    }
}

/// Decodes into `value`, with a failure in the caller's error type.
pub(crate) fn decode<E: From<StateError>>(value: &mut impl Codec, encoded: &[u8]) -> Result<(), E> {
    value.decode(&mut Decoder::new(encoded)).map_err(undecodable)
}

pub(crate) fn undecodable<E: From<StateError>>(error: DecodeError) -> E {
    StateError::from(error).into()
}
