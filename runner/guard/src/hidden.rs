//! Tells the script before the sandbox's git what is hidden in a checkout, by the view's own rules.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use hole_compiler::delivery::FOLDER;
use hole_compiler::view::{Guard, Name, Rules, known};

/// `globs` gives lines for an ignore file. `paths` passes on the hidden ones of the paths on stdin, each ended by NUL.
pub fn print(what: &OsStr, top: &Path) -> Result<()> {
    let rules = Rules::new(&serde_json::from_slice(&std::fs::read(Path::new(FOLDER).join("git/hides"))?)?)?;
    let (top, mut output) = (rules.place(top, &|_| false), BufWriter::new(io::stdout().lock()));
    if what == "globs" {
        for glob in rules.hidden_below(&top).iter().map(|glob| glob.replace(['\n', '\r'], "?")) {
            let (folder, name) =
                glob.rsplit_once('/').map_or((String::new(), &*glob), |(it, name)| (format!("{it}/"), name));
            for name in known::copies(name).filter(|_| name != "**").chain([name.to_owned()]) {
                writeln!(output, "/{folder}{name}")?;
            }
        }
    } else if what == "paths" {
        // An index is sorted, so most paths lie in the folder of the one before.
        let (mut folder, mut place) = (PathBuf::new(), top.clone());
        for line in io::stdin().lock().split(0) {
            let line = line?;
            let path = Path::new(OsStr::from_bytes(&line));
            let Some((parent, name)) = path.parent().zip(path.file_name()) else { continue };
            if parent != folder {
                place =
                    parent.iter().fold(top.clone(), |place, name| rules.enter(&place, &Name::plain(name), &|| false));
                folder = parent.to_owned();
            }
            if rules.judge(&place, &Name::plain(name), &|| false).file == Guard::Hidden {
                output.write_all(&line).and_then(|()| output.write_all(&[0]))?;
            }
        }
    } else {
        bail!("only hole runs this program");
    }
    Ok(output.flush()?)
}
