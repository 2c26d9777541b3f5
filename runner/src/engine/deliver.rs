//! Sends files into a container's tmpfs without their touching a disk or an argument list.

use anyhow::Result;
use hole_compiler::bind::Delivery;
use hole_compiler::compose::DELIVERY_FOLDER;

use super::Engine;

/// The length is given because an engine may lose an early end-of-file.
const UNPACK_AND_RUN: &str = r#"umask 022; head -c "$1" | tar -xmp -C "$2" && shift 2 && exec "$@" </dev/null"#;

impl Engine {
    /// Unpacks the files, runs the command as root and waits for it to succeed.
    pub fn deliver(&self, container: &str, delivery: &Delivery) -> Result<()> {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, parcel) in &delivery.files {
            let mut header = tar::Header::new_gnu();
            header.set_size(parcel.bytes.len().try_into()?);
            header.set_mode(parcel.mode);
            header.set_uid(0);
            header.set_gid(0);
            archive.append_data(&mut header, path, parcel.bytes.as_slice())?;
        }
        let archive = archive.into_inner()?;
        self.command(["exec", "--interactive", "--user", "0:0", container, "sh", "-c", UNPACK_AND_RUN, "deliver"])
            .args([&archive.len().to_string(), DELIVERY_FOLDER])
            .args(&delivery.command)
            .input(archive)
            .run()
            .map(drop)
    }
}
