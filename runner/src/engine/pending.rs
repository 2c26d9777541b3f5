//! An engine finishes what a hole had asked for when that hole dies, and a busy one takes many seconds over it. So a
//! witness gets a copy of each request's connection, and can wait for the answer before it clears up.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use super::Engine;
use super::connection::DEADLINE;
use crate::host::handover;
use crate::ui::log;

/// The name under which a witness gets the connection.
pub const REQUEST: &str = "request";

/// Ends the connection when dropped, which the witness's copy would otherwise keep open.
pub(super) struct Pending(UnixStream);

impl Drop for Pending {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

impl Engine {
    /// Holds for as long as the caller keeps `witness`.
    pub fn report_to(&mut self, witness: &Arc<UnixStream>) {
        self.witness = Arc::downgrade(witness);
    }

    /// Call it before the request is made.
    pub(super) fn report(&self, connection: UnixStream) -> Pending {
        if let Some(witness) = self.witness.upgrade() {
            handover::send(&witness, [(REQUEST, &connection)].into_iter()).unwrap_or_else(log::debug);
        }
        Pending(connection)
    }
}

/// For a witness whose hole has left. An engine closes a connection that brings no more when it has answered.
pub fn await_answer(mut connection: &UnixStream) -> io::Result<()> {
    connection.set_nonblocking(false)?;
    connection.set_read_timeout(Some(DEADLINE))?;
    connection.shutdown(Shutdown::Write)?;
    io::copy(&mut connection, &mut io::sink()).map(drop)
}
