#![allow(clippy::disallowed_methods, reason = "these tests read the manual")]

use std::fs;
use std::path::Path;

use hole_compiler::settings::{self, Selection};

use super::compile_with_files;
use crate::support::{global_file, project_file};

fn page(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)).unwrap()
}

/// JSON that is not settings has a word after the language, as in "```json output", or starts with a comment that
/// names its file.
#[test]
fn every_settings_example_in_the_manual_compiles() {
    let docs =
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut examples = 0;
    for path in docs.filter(|path| path.extension().is_some_and(|it| it == "md")).chain(["README.md".into()]) {
        for rest in page(&path).replace("```jsonc\n", "```json\n").split("```json\n").skip(1) {
            let file = project_file(rest.split("```").next().unwrap());
            let title = file.text().lines().next().unwrap_or_default().trim();
            if title.starts_with("//") && title.ends_with(".json") && !title.ends_with("settings.json") {
                continue;
            }
            let (is_personal, personal) = (file.text().contains("\"kubernetes\""), global_file(file.text()));
            let compile_all = || {
                let profiles = settings::profile_names(&file)?.into_iter().map(Some);
                profiles.chain([None]).try_for_each(|profile| {
                    let selection = Selection { profile, ..Selection::default() };
                    let (global, project) = if is_personal { (Some(&personal), None) } else { (None, Some(&file)) };
                    compile_with_files(settings::resolve(global, project, &selection)?).map(drop)
                })
            };
            compile_all().unwrap_or_else(|errors| panic!("in {}:\n{}\n{errors}", path.display(), file.text()));
            examples += 1;
        }
    }
    assert!(examples > 5, "only {examples} examples were found");
}

#[test]
fn the_reference_names_every_key_and_preset() {
    let reference = page("docs/settings.md");
    let keys = super::reading::keys(&settings::schema()).into_iter().map(|(key, _)| key);
    for word in keys.chain(super::texts(settings::preset_names())) {
        let forms = [format!("`{word}`"), format!(".{word}`"), format!("`{word}."), format!("\"{word}\"")];
        assert!(forms.iter().any(|form| reference.contains(form)), "docs/settings.md lacks {word}");
    }
}
