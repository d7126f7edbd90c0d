//! Windows, expiry and high-water marks, in memory and across restarts of a store on disk.

/// Makes two tests, one for each store, of each function that takes a [`rig::Rig`].
macro_rules! on_both_stores {
    ($(fn $name:ident($rig:ident) $body:block)*) => {$(
        mod $name {
            use super::*;

            fn run(mut $rig: Rig<impl Backend>) $body

            #[test]
            fn in_memory() {
                run(Rig::in_memory());
            }

            #[test]
            fn on_disk() {
                run(Rig::on_disk());
            }
        }
    )*};
}

mod expiry;
mod format;
mod high_water;
mod misuse;
mod model;
mod rig;
mod session_model;
mod sessions;
mod spy;
mod tumbling;
