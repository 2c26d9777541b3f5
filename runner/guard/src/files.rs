//! Files that both a guard and hole's commands touch: what the file view stores for a project, and rotated records.

pub mod journal;
pub mod rotated;
mod spot;
mod stat;
mod store;
mod version;

pub use spot::{Spot, Tree, present};
pub use stat::{Kind, SECOND, Stat};
pub use store::Store;
pub use version::Version;
