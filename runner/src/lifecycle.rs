//! What happens to a sandbox: it is started, entered, changed, halted and removed. `instance::Phase` has the order.
//!
//! The hole that starts a sandbox shares its lease with a detached supervisor, which holds the lines to its guards and
//! tears it down whatever becomes of that hole. If the supervisor dies too the containers end by themselves, and the
//! next start sweeps up.

mod attach;
mod binding;
mod build_filter;
pub mod change;
mod guard;
mod hooks;
mod host_files;
mod images;
pub mod keeper;
mod open;
mod pins;
mod rejoin;
mod resume;
mod session;
mod shared_egress;
mod start;
pub mod supervisor;
mod teardown;
mod workdir;

pub use attach::{attach, enter, has_terminal, own_streams};
pub use binding::{Request, Wish, preview, preview_with, survey};
pub use guard::{copy_guard, link_guard};
pub use host_files::make_host_files;
pub use images::{build_images, provide_images};
pub use open::{create, reopen};
pub use pins::find_pin;
pub use rejoin::rejoin;
pub use session::{Session, sum_up};
pub use teardown::{halt, remove, sweep};
pub use workdir::locate_workdir;
