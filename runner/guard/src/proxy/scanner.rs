//! Puts a request's body before the matcher's `Scan`, piece by piece and before each piece goes on.

use std::io::{self, Write};

use flate2::write::MultiGzDecoder;
use hole_compiler::matcher::{Refused, Scan, unreadable};

/// A small request must not keep the proxy busy for long.
const MOST_INFLATED: usize = 64 << 20;

pub struct Scanner {
    reader: Reader,
    /// How much of the body it has read.
    pub seen: usize,
}

enum Reader {
    Plain(Scan),
    Gzip(Box<MultiGzDecoder<Inflated>>),
}

struct Inflated {
    scan: Scan,
    length: usize,
    refusal: Option<Refused>,
}

impl Write for Inflated {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        self.length += piece.len();
        let is_too_long = (self.length > MOST_INFLATED).then(|| unreadable("it inflates to more than 64 MiB"));
        self.refusal = self.refusal.take().or(is_too_long).or_else(|| self.scan.read(piece).err());
        if self.refusal.is_some() { Err(io::ErrorKind::InvalidData.into()) } else { Ok(piece.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Scanner {
    pub fn new(scan: Scan) -> Self {
        let reader = match scan.is_gzip {
            true => Reader::Gzip(Box::new(MultiGzDecoder::new(Inflated { scan, length: 0, refusal: None }))),
            false => Reader::Plain(scan),
        };
        Self { reader, seen: 0 }
    }

    pub fn is_over(&self) -> bool {
        match &self.reader {
            Reader::Plain(scan) => scan.is_over(),
            Reader::Gzip(decoder) => decoder.get_ref().scan.is_over(),
        }
    }

    pub fn read(&mut self, piece: &[u8]) -> Result<(), Refused> {
        self.seen += piece.len();
        match &mut self.reader {
            Reader::Plain(scan) => scan.read(piece),
            Reader::Gzip(decoder) if piece.is_empty() || decoder.get_ref().scan.is_over() => Ok(()),
            Reader::Gzip(decoder) => (decoder.write_all(piece).and_then(|()| decoder.flush()))
                .map_err(|_| decoder.get_ref().refusal.clone().unwrap_or_else(|| unreadable("its gzip is damaged"))),
        }
    }
}
