//! The life of a sandbox: it is started, entered, halted and removed.
//!
//! The process that starts a sandbox holds its owner lock until the agent can run, and for a single run
//! until the end. A detached supervisor holds a second lock and does the teardown, whatever becomes of
//! the first process. A sandbox whose locks are both free has been abandoned, and the next start sweeps it.

mod attach;
mod hooks;
mod instance;
mod kept;
mod launch;
mod notices;
mod registry;
mod request;
mod start;
pub mod supervisor;
mod teardown;
mod watch;

pub use attach::{enter, enter_captured};
pub use instance::{Handle, Instance};
pub use kept::{move_gateway_to, reopen};
pub use launch::{build_images, make_host_files};
pub use registry::{all, find, kept, refuse_newer, salvage, sweep, unreadable};
pub use request::{Request, preview, preview_with, survey};
pub use start::{Session, create};
pub use teardown::{halt, remove};
pub use watch::Watch;
