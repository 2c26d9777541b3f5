//! The compiler of hole. It holds all policy and touches nothing: each stage is a function of values.
//!
//! ```text
//! settings::resolve(texts, selection) -> Config       every value keeps its origin
//! compile(Config, Inputs)             -> Bundle       the same on every machine
//! review::trust                                       what of it needs the user's yes
//! bind::files::survey(Machine, …)     -> Facts        what is in the mounts; the runner answers its questions
//! bind::bind(Binding, HostFacts)      -> Deployment   this machine, this run; `target` puts it in an engine's words
//! ```
//!
//! A module imports only from those before it, and none after `model` sees a `Config`. The test `layers` holds both.
//!
//! ```text
//! value → settings → inputs → model → spec → review → emit → bundle → bind → target
//! ```

pub mod bind;
pub mod bundle;
pub mod check;
mod compose;
pub mod delivery;
pub mod diagnostic;
mod emit;
mod hash;
pub mod inputs;
pub mod learn;
pub mod manifest;
pub mod matcher;
pub mod model;
pub mod plan;
pub mod pod;
mod printable;
pub mod review;
pub mod settings;
pub mod spec;
pub mod spelling;
pub mod starter;
pub mod target;
pub mod terminal;
mod tree;
pub mod value;
pub mod verdict;
pub mod view;

pub use hole_templates::REVISION;

use bundle::Bundle;
use diagnostic::Diagnostics;
use inputs::Inputs;
use model::{Policy, Sandbox};
use settings::Config;

/// Compiles resolved settings, and the files that they name, to a bundle.
pub fn compile(config: Config, inputs: Inputs) -> Result<Bundle, Diagnostics> {
    compile_under(config, inputs, &[])
}

/// The same, with what the policies require merged in. `review::policy` says whether they permit the result.
pub fn compile_under(config: Config, inputs: Inputs, policies: &[Policy]) -> Result<Bundle, Diagnostics> {
    Bundle::of(Sandbox::lower_under(config, inputs, policies)?)
}
