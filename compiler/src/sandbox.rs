//! The lowered model: settings with every default, agent and rule decided. Emitters see only this.

pub mod egress;

use crate::diagnostic::Diagnostics;
use crate::materials::Materials;
use crate::recipe::Recipes;
use crate::settings::Config;
use egress::Egress;

#[derive(Clone)]
pub struct Sandbox {
    pub config: Config,
    pub materials: Materials,
    pub recipes: Recipes,
    pub egress: Egress,
}

impl Sandbox {
    pub(crate) fn lower(config: Config, materials: Materials) -> Result<Self, Diagnostics> {
        let recipes = Recipes::select(&config, &materials)?;
        let egress = Egress::lower(&config, &recipes);
        Ok(Self { config, materials, recipes, egress })
    }
}
