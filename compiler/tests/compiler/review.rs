//! Diffs by meaning, trust, and bundles that are compiled again from their manifest.

mod diff;
mod manifest;
mod pins;
pub mod policy;
mod soundness;
mod trust;

use hole_compiler::diagnostic::{Origin, Scope};
use hole_compiler::inputs::{Inputs, Script};
use hole_compiler::settings::HookKind;

/// A script that the project holds and names.
fn script(name: &str, text: &str) -> Script {
    let origin = Origin::new(Scope::Project, ".hole/settings.json", 1);
    Script { name: name.parse().unwrap(), bytes: text.into(), origin, outside_project: false }
}

fn with_hook(kind: HookKind, script: Script) -> Inputs {
    Inputs { hooks: [(kind, vec![script])].into(), ..Inputs::default() }
}
