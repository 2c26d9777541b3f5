//! Whether the project shares its image with the user's other projects, and why not.

use itertools::Itertools;

use crate::model::{Choice, Image, ImageChoices};

/// One line for the plan. `personal` is what a project without settings would get.
pub(super) fn sharing(image: &Image, personal: &ImageChoices) -> String {
    if let Some(image) = &image.prebuilt {
        return format!("image: {image}, prebuilt, so nothing is installed");
    }
    let (chosen, own): (Vec<_>, Vec<_>) = image.choices.unlike(personal).partition(|it| it.chosen_for_this_run);
    let keys = |choices: Vec<&Choice>| choices.iter().map(|choice| choice.key).join(", ");
    match (own.is_empty(), chosen.is_empty()) {
        (false, _) => format!("image: this project's own, because of its {}", keys(own)),
        (true, false) => format!("image: shared with runs that choose the same {}", keys(chosen)),
        (true, true) => "image: shared with your other projects".to_owned(),
    }
}
