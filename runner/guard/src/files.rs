//! What the file view stores for a project, and the one way in which it and hole's commands touch the files in there.

pub mod journal;
mod spot;
mod stat;
mod store;
mod version;

pub use spot::{Spot, Tree, present};
pub use stat::{Kind, SECOND, Stat};
pub use store::Store;
pub use version::Version;
