//! What a job is told: the [`Settings`] that give the tables their meaning, the [`Rules`] for lines
//! that follow from them, and the [`Resources`] that it may take.

mod places;
mod resources;
mod rules;
mod saved;
mod secret;
mod setting;
pub mod values;

pub(crate) use self::places::Places;
pub use self::resources::Resources;
pub use self::rules::Rules;
pub use self::saved::{Overrides, Settings};
pub(crate) use self::secret::Secret;
pub use self::setting::{Setting, SettingValue};
