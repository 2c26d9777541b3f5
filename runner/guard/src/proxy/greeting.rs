//! What a connection says of itself in its first bytes.

use hole_compiler::matcher::{HTTP, TLS};
use hole_compiler::value::HostName;
use rustls::server::Acceptor;

pub const LONGEST: usize = 64 << 10;
const HANDSHAKE: u8 = 22;
const HTTP2: &[u8] = b"PRI * HTTP/2.0\r\n";
const SSH: &[u8] = b"SSH-";
const LONGEST_METHOD: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Greeting {
    Tls {
        name: Option<HostName>,
        /// Over several records, which a server might join in another way than was done here.
        is_split: bool,
    },
    Ssh,
    Http {
        is_http2: bool,
    },
    Other,
}

impl Greeting {
    /// `None` if it takes more bytes to tell.
    pub fn of(bytes: &[u8], port: u16) -> Option<Self> {
        match (port, bytes.first()) {
            _ if bytes.len() >= LONGEST || (port != HTTP && port != TLS) => Some(Self::Other),
            (_, None) => None,
            (TLS, Some(&HANDSHAKE)) => hello(bytes),
            (TLS, _) if bytes.starts_with(SSH) => Some(Self::Ssh),
            (TLS, _) => (!SSH.starts_with(bytes)).then_some(Self::Other),
            _ if bytes.starts_with(HTTP2) => Some(Self::Http { is_http2: true }),
            _ if HTTP2.starts_with(bytes) => None,
            _ => request_line(bytes),
        }
    }
}

fn hello(bytes: &[u8]) -> Option<Greeting> {
    let number = |range: std::ops::Range<usize>| {
        Some(bytes.get(range)?.iter().fold(0, |sum, byte: &u8| sum << 8 | usize::from(*byte)))
    };
    let (record, message) = (number(3..5)?, number(6..9)?);
    // So that a hello which comes byte by byte is not parsed each time.
    bytes.get(..(5 + record).max(9 + message).min(LONGEST))?;
    let (mut acceptor, mut rest) = (Acceptor::default(), bytes);
    while !rest.is_empty() {
        match acceptor.read_tls(&mut rest).map(|_| acceptor.accept()) {
            Ok(Ok(None)) => {}
            Ok(Ok(Some(accepted))) => {
                let name = accepted.client_hello().server_name().and_then(|name| name.parse().ok());
                return Some(Greeting::Tls { name, is_split: record != message + 4 });
            }
            _ => return Some(Greeting::Other),
        }
    }
    None
}

/// Only whether it is one. hyper reads it.
fn request_line(bytes: &[u8]) -> Option<Greeting> {
    let line = bytes.trim_ascii_start();
    let method = line.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)).count();
    let is_http = match line.get(method) {
        _ if method > LONGEST_METHOD => false,
        Some(b' ') => line[..line.iter().position(|byte| *byte == b'\n')?].windows(7).any(|it| it == b"HTTP/1."),
        other => other.map(|_| false)?,
    };
    Some(if is_http { Greeting::Http { is_http2: false } } else { Greeting::Other })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::proxy::tls::Tls;

    const NAME: &str = "a.example.test";

    fn real_hello() -> Vec<u8> {
        let config = Tls::new(None, rcgen::generate_simple_self_signed([]).unwrap().cert.pem()).client(true).unwrap();
        let mut hello = Vec::new();
        rustls::ClientConnection::new(config, NAME.try_into().unwrap()).unwrap().write_tls(&mut hello).unwrap();
        hello
    }

    #[test]
    fn a_greeting_is_known_by_its_first_bytes_and_no_earlier() {
        let (hello, tls) = (real_hello(), Greeting::Tls { name: NAME.parse().ok(), is_split: false });
        let cases: [(&[u8], _, _); 6] = [
            (&hello, TLS, tls),
            (SSH, TLS, Greeting::Ssh),
            (b"SSL", TLS, Greeting::Other),
            (HTTP2, HTTP, Greeting::Http { is_http2: true }),
            (b"\r\nPOST / HTTP/1.0\r\n", HTTP, Greeting::Http { is_http2: false }),
            (b"some words\n", HTTP, Greeting::Other),
        ];
        for (bytes, port, greeting) in cases {
            assert!((0..bytes.len()).all(|length| Greeting::of(&bytes[..length], port).is_none()), "{greeting:?}");
            assert_eq!(Greeting::of(bytes, port), Some(greeting));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000,
            rng_seed: RngSeed::Fixed(14),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_damaged_hello_gives_no_name_that_its_first_record_lacks(
            damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
            length in 0..600_usize,
        ) {
            static HELLO: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(real_hello);
            let mut bytes = HELLO.clone();
            damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
            bytes.truncate(length);
            Greeting::of(&bytes, HTTP);
            if let Some(Greeting::Tls { name: Some(name), is_split: false }) = Greeting::of(&bytes, TLS) {
                let record = &bytes[..5 + usize::from(u16::from_be_bytes([bytes[3], bytes[4]]))];
                prop_assert!(String::from_utf8_lossy(record).to_lowercase().contains(name.as_str()));
            }
        }
    }
}
