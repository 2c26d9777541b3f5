#[derive(Clone)]
pub struct Egress;

impl Egress {
    pub(crate) fn lower(_config: &crate::settings::Config, _recipes: &crate::recipe::Recipes) -> Self {
        Self
    }
}
