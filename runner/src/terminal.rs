//! An agent's terminal on the host's side: what it shows, that as plain text, and the user's own terminal joined to it.

pub mod console;
mod screen;
mod transcript;

pub use screen::Screen;
pub use transcript::Transcript;
