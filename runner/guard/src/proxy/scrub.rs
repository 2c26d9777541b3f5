//! Takes secrets out of what a server sends back, as it streams by.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use flate2::Compression;
use flate2::write::{GzEncoder, MultiGzDecoder, ZlibDecoder, ZlibEncoder};
use futures_util::stream;
use hole_compiler::verdict::Reason;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as _, Frame};
use hyper::ext::ReasonPhrase;
use hyper::header::{
    ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderName, HeaderValue, SEC_WEBSOCKET_EXTENSIONS,
    TE, TRANSFER_ENCODING, UPGRADE,
};
use hyper::{HeaderMap, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::inspect::{Body, BoxError, rejoined, whole};

/// What a URL cannot hold as it is.
pub const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What the JSON of Go, of Gson and of .NET writes as `\uXXXX`, and whether in upper case.
const BY_NUMBER: [(&str, bool); 3] = [("<>&", false), ("<>&='", false), ("<>&'+`", true)];
/// A shorter value would turn up in ordinary text.
const SHORTEST: usize = 6;
/// An answer up to this long that comes at once gets its new length. A longer one that is no text keeps the old.
const SMALL: u64 = 1 << 20;
const AT_ONCE: Duration = Duration::from_millis(1);
/// Compressed bytes are taken this many at a time, which inflate to about 4 MiB at most.
const MOUTHFUL: usize = 4096;

/// The ways in which servers repeat a value, each with the same for what replaces it.
pub fn spellings(value: &str, replacement: &str) -> Vec<(String, String)> {
    let spell = |text: &str| {
        let escaped = utf8_percent_encode(text, ESCAPED).to_string();
        let quoted = serde_json::Value::from(text).to_string();
        let quoted = quoted[1..quoted.len() - 1].to_owned();
        // Within a longer text in base64: the letters that depend on nothing around it, for each of its three positions.
        let encoded = [0, 1, 2].map(|before| {
            let letters = BASE64_STANDARD.encode([&[0; 2][..before], text.as_bytes()].concat());
            letters.get((before * 4).div_ceil(3)..(before + text.len()) * 4 / 3).unwrap_or_default().to_owned()
        });
        let mut parts = escaped.split('%');
        let first = parts.next().unwrap_or_default().to_owned();
        let lower = parts.fold(first, |all, part| format!("{all}%{}{}", part[..2].to_lowercase(), &part[2..]));
        let by_number = BY_NUMBER.map(|(signs, is_upper)| {
            let spell = |sign: char| match (signs.contains(sign), is_upper) {
                (false, _) => sign.to_string(),
                (true, false) => format!("\\u{:04x}", u32::from(sign)),
                (true, true) => format!("\\u{:04X}", u32::from(sign)),
            };
            quoted.chars().map(spell).collect()
        });
        let in_urls = [escaped.replace("%2F", "/"), lower.replace("%2f", "/"), escaped, lower];
        [text.to_owned(), quoted.replace('/', "\\/"), quoted].into_iter().chain(in_urls).chain(by_number).chain(encoded)
    };
    let mut pairs: Vec<_> = spell(value).zip(spell(replacement)).filter(|_| value.len() >= SHORTEST).collect();
    pairs.sort_by(|a, b| a.0.cmp(&b.0));
    pairs.dedup_by(|later, earlier| later.0 == earlier.0);
    pairs
}

pub struct Needles {
    /// `None` if they are too many to search for, and then nothing passes.
    searcher: Option<AhoCorasick>,
    pairs: Vec<(String, String)>,
}

impl Needles {
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Arc<Self> {
        let pairs: Vec<_> = pairs.into_iter().collect();
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostLongest).kind(Some(AhoCorasickKind::ContiguousNFA));
        Arc::new(Self { searcher: builder.build(pairs.iter().map(|it| &it.0)).ok(), pairs })
    }

    /// The first place at or after `from` where a needle may begin that `bytes` ends before the end of.
    fn open_end(&self, bytes: &[u8], from: usize) -> usize {
        let starts = self.pairs.iter().filter_map(|(needle, _)| {
            let (needle, earliest) = (needle.as_bytes(), (bytes.len() + 1).saturating_sub(needle.len()).max(from));
            (earliest..bytes.len()).find(|at| bytes[*at] == needle[0] && needle.starts_with(&bytes[*at..]))
        });
        starts.min().unwrap_or(bytes.len())
    }
}

#[derive(Clone)]
pub struct Scrubber {
    needles: Arc<Needles>,
    /// What may be the start of a needle. It waits for the next bytes.
    held: Vec<u8>,
    /// Where lengths have gone out already, the replacement is cut or padded to fit.
    keeps_length: bool,
    messages: Option<Messages>,
    later: Option<Box<Self>>,
}

impl Scrubber {
    pub fn new(needles: Arc<Needles>) -> Self {
        Self { needles, held: Vec::new(), keeps_length: false, messages: None, later: None }
    }

    /// Has `later` search what this one leaves. In one search, a needle that overlaps another would break it up.
    pub fn then(mut self, later: Option<Self>) -> Self {
        self.later = match self.later.take() {
            Some(next) => Some(Box::new(next.then(later))),
            None => later.map(Box::new),
        };
        self
    }

    fn framed(self, framing: Framing) -> Self {
        Self { keeps_length: true, messages: Some(Messages { framing, head: Vec::new(), left: 0 }), ..self }
    }

    pub fn for_upgrade(self, headers: &HeaderMap) -> Result<Self, Reason> {
        let framing = if words(headers, UPGRADE) == ["websocket"] { Framing::WebSocket } else { Framing::Unknown };
        if headers.contains_key(SEC_WEBSOCKET_EXTENSIONS) { Err(Reason::Encoding) } else { Ok(self.framed(framing)) }
    }

    /// What can go out now.
    pub fn pass(&mut self, bytes: Bytes, is_last: bool) -> Bytes {
        let is_last = self.messages.as_mut().is_some_and(|messages| messages.end_with(&bytes)) || is_last;
        let bytes =
            if self.held.is_empty() { bytes } else { [&std::mem::take(&mut self.held), &*bytes].concat().into() };
        let Some(searcher) = &self.needles.searcher else { return Bytes::new() };
        let open_end = |from| if is_last { bytes.len() } else { self.needles.open_end(&bytes, from) };
        let (mut changed, mut at, mut end) = (Vec::new(), 0, open_end(0));
        while let Some(found) = searcher.find(Input::new(&bytes).range(at..)).filter(|found| found.start() < end) {
            let replacement = self.needles.pairs[found.pattern().as_usize()].1.bytes();
            changed.extend_from_slice(&bytes[at..found.start()]);
            match self.keeps_length {
                true => changed.extend(replacement.chain(std::iter::repeat(b'*')).take(found.len())),
                false => changed.extend(replacement),
            }
            at = found.end();
            end = if at > end { open_end(at) } else { end };
        }
        self.held = bytes[end..].to_vec();
        let passed = if at == 0 { bytes.slice(..end) } else { [&changed, &bytes[at..end]].concat().into() };
        let Some(later) = &mut self.later else { return passed };
        later.keeps_length = self.keeps_length;
        later.pass(passed, is_last)
    }

    pub fn whole(&self, bytes: &[u8]) -> Bytes {
        let passed = Self::new(self.needles.clone()).pass(Bytes::copy_from_slice(bytes), true);
        self.later.as_ref().map_or(passed.clone(), |later| later.whole(&passed))
    }

    fn headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            *value =
                HeaderValue::from_maybe_shared(self.whole(value.as_bytes())).unwrap_or(HeaderValue::from_static(""));
        }
    }
}

#[derive(Clone, Copy)]
enum Framing {
    WebSocket,
    Grpc,
    Unknown,
}

/// Follows the lengths in a stream of messages. The end of one is never held back, since no more may come for long.
#[derive(Clone)]
struct Messages {
    framing: Framing,
    head: Vec<u8>,
    left: u64,
}

impl Messages {
    fn end_with(&mut self, mut bytes: &[u8]) -> bool {
        let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        loop {
            let skipped = self.left.min(bytes.len() as u64);
            self.left -= skipped;
            let Some((byte, rest)) = bytes[skipped as usize..].split_first() else {
                return self.left == 0 && self.head.is_empty();
            };
            bytes = rest;
            self.head.push(*byte);
            self.left = match (self.framing, self.head.as_slice()) {
                (Framing::Unknown, _) => bytes.len() as u64,
                (Framing::WebSocket, [_, length @ 0..126]) => u64::from(*length),
                (Framing::WebSocket, [_, 126, length @ ..]) if length.len() == 2 => number(length),
                (Framing::WebSocket, [_, _, length @ ..]) if length.len() == 8 => number(length),
                (Framing::Grpc, [_, length @ ..]) if length.len() == 4 => number(length),
                _ => continue,
            };
            self.head.clear();
        }
    }
}

fn words(headers: &HeaderMap, name: HeaderName) -> Vec<String> {
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).to_lowercase();
    let joined = headers.get_all(name).iter().map(text).collect::<Vec<_>>().join(",");
    joined.split(',').map(str::trim).filter(|it| !it.is_empty() && *it != "identity").map(str::to_owned).collect()
}

/// Takes back the request's offers of any compression that cannot be undone here.
pub fn ask_for_readable(headers: &mut HeaderMap) {
    if headers.contains_key(ACCEPT_ENCODING) {
        let takes_gzip = words(headers, ACCEPT_ENCODING).iter().any(|it| it == "gzip" || it.starts_with("gzip;"));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(if takes_gzip { "gzip" } else { "identity" }));
    }
    if words(headers, TE) != ["trailers"] {
        headers.remove(TE);
    }
    headers.remove(SEC_WEBSOCKET_EXTENSIONS);
    headers.remove("grpc-accept-encoding");
}

/// Inflates an answer, and packs it again in the same format. It has only a step to go, so it is not compressed.
#[expect(clippy::large_enum_variant, reason = "it is boxed as a whole")]
enum Coding {
    Gzip(MultiGzDecoder<Vec<u8>>, GzEncoder<Vec<u8>>),
    Deflate(ZlibDecoder<Vec<u8>>, ZlibEncoder<Vec<u8>>),
}

impl Coding {
    fn of(headers: &HeaderMap) -> Result<Option<Self>, Reason> {
        let is_framed_plainly = words(headers, TRANSFER_ENCODING).iter().all(|it| it == "chunked")
            && words(headers, HeaderName::from_static("grpc-encoding")).is_empty();
        match words(headers, CONTENT_ENCODING).join(",").as_str() {
            _ if !is_framed_plainly => Err(Reason::Encoding),
            // The second is a mistake of some servers, which clients pass over.
            "" | "utf-8" => Ok(None),
            "gzip" | "x-gzip" => {
                Ok(Some(Self::Gzip(MultiGzDecoder::new(Vec::new()), GzEncoder::new(Vec::new(), Compression::none()))))
            }
            "deflate" => {
                Ok(Some(Self::Deflate(ZlibDecoder::new(Vec::new()), ZlibEncoder::new(Vec::new(), Compression::none()))))
            }
            _ => Err(Reason::Encoding),
        }
    }

    fn pass(&mut self, bytes: &[u8], is_last: bool, scrubber: &mut Scrubber) -> io::Result<Bytes> {
        macro_rules! through {
            ($decoder:ident, $encoder:ident) => {{
                $decoder.write_all(bytes)?;
                if is_last { $decoder.try_finish() } else { $decoder.flush() }?;
                $encoder.write_all(&scrubber.pass(std::mem::take($decoder.get_mut()).into(), is_last))?;
                if is_last { $encoder.try_finish() } else { $encoder.flush() }?;
                Ok(std::mem::take($encoder.get_mut()).into())
            }};
        }
        match self {
            Self::Gzip(decoder, encoder) => through!(decoder, encoder),
            Self::Deflate(decoder, encoder) => through!(decoder, encoder),
        }
    }
}

struct Scrubbed {
    body: Body,
    scrubber: Scrubber,
    coding: Option<Box<Coding>>,
    unread: Bytes,
    has_data: bool,
    /// Set at the end of the data, with the trailers if they have not gone out yet.
    end: Option<Option<HeaderMap>>,
}

impl Scrubbed {
    async fn next(&mut self) -> Result<Option<Frame<Bytes>>, BoxError> {
        while self.end.is_none() {
            if self.unread.is_empty() {
                match self.body.frame().await.transpose()?.map(Frame::into_data) {
                    Some(Ok(data)) => (self.has_data, self.unread) = (self.has_data || !data.is_empty(), data),
                    last => self.end = Some(last.and_then(|last| last.err()?.into_trailers().ok())),
                }
            }
            let is_last = self.end.is_some();
            let passed = match self.coding.as_mut().filter(|_| self.has_data) {
                Some(coding) => {
                    coding.pass(&self.unread.split_to(self.unread.len().min(MOUTHFUL)), is_last, &mut self.scrubber)?
                }
                None => self.scrubber.pass(std::mem::take(&mut self.unread), is_last),
            };
            if !passed.is_empty() {
                return Ok(Some(Frame::data(passed)));
            }
        }
        Ok(self.end.as_mut().and_then(Option::take).map(|mut trailers| {
            self.scrubber.headers(&mut trailers);
            Frame::trailers(trailers)
        }))
    }
}

pub async fn answer(answer: Response<Body>, mut scrubber: Scrubber) -> Result<Response<Body>, Reason> {
    let (mut head, body) = answer.into_parts();
    scrubber.headers(&mut head.headers);
    head.extensions.remove::<ReasonPhrase>();
    if body.is_end_stream() {
        return Ok(Response::from_parts(head, body));
    }
    let (coding, length) = (Coding::of(&head.headers)?.map(Box::new), body.size_hint().exact());
    let kind = words(&head.headers, CONTENT_TYPE).concat();
    let is_text = kind.starts_with("text/") || kind.contains("json") || kind.contains("xml");
    if kind.starts_with("application/grpc") && !kind.contains("-text") {
        scrubber = scrubber.framed(Framing::Grpc);
    }
    // A download keeps its length, for progress bars and for clients that insist on one.
    scrubber.keeps_length |= length.is_some_and(|it| it > SMALL) && !is_text && coding.is_none();
    if !scrubber.keeps_length || coding.is_some() {
        head.headers.remove(CONTENT_LENGTH);
    }
    let scrubbed = Scrubbed { body, scrubber, coding, unread: Bytes::new(), has_data: false, end: None };
    let frames =
        stream::try_unfold(scrubbed, async |mut it| Ok::<_, BoxError>(it.next().await?.map(|frame| (frame, it))));
    let body = BodyExt::boxed_unsync(StreamBody::new(futures_util::StreamExt::fuse(frames)));
    Ok(Response::from_parts(head, if length.is_some_and(|it| it <= SMALL) { gathered(body).await } else { body }))
}

/// The same body; with its length, if it is short and all there.
async fn gathered(mut body: Body) -> Body {
    let (mut data, mut other) = (Vec::new(), None);
    let is_whole = tokio::time::timeout(AT_ONCE, async {
        while other.is_none() && data.len() as u64 <= SMALL {
            match body.frame().await {
                Some(Ok(frame)) if frame.is_data() => data.extend_from_slice(&frame.into_data().unwrap_or_default()),
                None => return true,
                last => other = last,
            }
        }
        false
    });
    match is_whole.await {
        Ok(true) => whole(data),
        _ => rejoined([Ok(Frame::data(data.into()))].into_iter().chain(other).collect(), body),
    }
}

/// Carries a connection that has left HTTP for another protocol.
pub async fn tunnel<T: AsyncRead + AsyncWrite + Unpin>(
    mut client: T,
    mut server: T,
    scrubber: Option<Scrubber>,
) -> io::Result<()> {
    let Some(mut scrubber) = scrubber else {
        return tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop);
    };
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (tokio::io::split(client), tokio::io::split(server));
    let up = async {
        tokio::io::copy(&mut from_client, &mut to_server).await?;
        to_server.shutdown().await
    };
    let down = async {
        loop {
            let mut bytes = Vec::with_capacity(16 << 10);
            let is_last = from_server.read_buf(&mut bytes).await? == 0;
            to_client.write_all(&scrubber.pass(bytes.into(), is_last)).await?;
            if is_last {
                return to_client.shutdown().await;
            }
            to_client.flush().await?;
        }
    };
    tokio::try_join!(up, down).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "sk/sk-real+key";

    fn scrubber() -> Scrubber {
        Scrubber::new(Needles::new(spellings(SECRET, "placeholder")))
    }

    #[test]
    fn a_secret_is_found_in_each_spelling_wherever_the_stream_is_cut() {
        let text = format!("sk/{SECRET}{SECRET} ?k=sk%2Fsk-real%2Bkey \"sk\\/sk-real+key\" sk/s");
        for size in 1..=text.len() {
            let mut scrubber = scrubber();
            let mut seen: Vec<_> =
                text.as_bytes().chunks(size).map(|it| scrubber.pass(it.to_vec().into(), false)).collect();
            seen.push(scrubber.pass(Bytes::new(), true));
            assert_eq!(seen.concat(), b"sk/placeholderplaceholder ?k=placeholder \"placeholder\" sk/s");
        }
        for before in ["", "a", "ab"] {
            let encoded = BASE64_STANDARD.encode(format!("{before}{SECRET}!"));
            let seen = String::from_utf8(scrubber().whole(encoded.as_bytes()).into()).unwrap();
            assert!(!seen.contains(&encoded[4..12]), "{seen}");
        }
    }

    #[test]
    fn a_key_in_base64_is_found_as_common_libraries_escape_it() {
        let scrubber = Scrubber::new(Needles::new(spellings("Ab+cD/eF==", "placeholder")));
        for spelled in [r"Ab+cD/eF\u003d\u003d", r"Ab\u002BcD/eF==", "Ab%2bcD%2feF%3d%3d", "Ab%2BcD/eF%3D%3D"] {
            assert_eq!(scrubber.whole(spelled.as_bytes()), b"placeholder"[..], "{spelled}");
        }
    }

    #[test]
    fn a_message_keeps_its_length_and_its_end_is_not_held_back() {
        let mut socket = scrubber().framed(Framing::WebSocket);
        assert_eq!(socket.pass(Bytes::from_static(b"\x81\x02sk"), false), b"\x81\x02sk"[..]);
        assert_eq!(socket.pass(Bytes::from_static(b"\x81\x7e\x00\x0esk/sk"), false), b"\x81\x7e\x00\x0e"[..]);
        assert_eq!(socket.pass(Bytes::from_static(b"-real+key"), false), b"placeholder***"[..]);
        let mut call = scrubber().framed(Framing::Grpc);
        assert_eq!(call.pass(Bytes::from_static(b"\0\0\0\0\x01s"), false).len(), 6);
    }
}
