//! Puts a request, and as much of its body as that takes, before the rules of its host.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hole_compiler::matcher::git::{Push, check_download};
use hole_compiler::matcher::{self, BodyCheck, Matcher, Refused, check_form};
use hole_compiler::value::HostName;
use hole_compiler::verdict::Reason;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::Request;
use hyper::body::{Body as _, Frame};
use tokio::time::timeout;

use super::scanner::Scanner;

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub type Body = UnsyncBoxBody<Bytes, BoxError>;

const LONGEST_READ: usize = 1 << 20;
const READ_WITHIN: Duration = Duration::from_secs(300);

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

/// `rest`, with what was read from it put back.
pub fn rejoined(read: Vec<Result<Frame<Bytes>, BoxError>>, rest: Body) -> Body {
    BodyExt::boxed_unsync(StreamBody::new(stream::iter(read).chain(BodyStream::new(rest))))
}

pub struct Stopped {
    pub refused: Refused,
    /// For a push: the answer from which git prints why.
    pub report: Option<Vec<u8>>,
}

impl From<Refused> for Stopped {
    fn from(refused: Refused) -> Self {
        Self { refused, report: None }
    }
}

/// Nothing of the request has left when this refuses it. A scanner that it gives must watch the rest of the body.
pub async fn check(
    matcher: &Matcher,
    name: &HostName,
    request: &mut Request<Body>,
) -> Result<Option<Scanner>, Stopped> {
    let asked = matcher::Request {
        method: request.method().as_str(),
        path: request.uri().path(),
        query: request.uri().query(),
        headers: request.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect(),
        has_body: !request.body().is_end_stream(),
    };
    match matcher.judge_request(name, &asked)? {
        BodyCheck::None => {}
        BodyCheck::Form => check_form(&read(request.body_mut(), |_| Ok(false)).await?)?,
        BodyCheck::Fields(scan) => {
            let mut scanner = Scanner::new(scan);
            let is_enough = |start: &[u8]| {
                scanner.read(&start[scanner.seen..]).map(|()| scanner.is_over() || start.len() > LONGEST_READ)
            };
            let start = read(request.body_mut(), is_enough).await?;
            return Ok((start.len() > LONGEST_READ && !scanner.is_over()).then_some(scanner));
        }
        BodyCheck::Download => check_download(&read(request.body_mut(), |_| Ok(false)).await?)?,
        BodyCheck::Push(branches) => {
            let mut push = Push::default();
            let start = read(request.body_mut(), |start| push.read(start)).await?;
            if !push.read(&start)? {
                return Err(Refused::new(Reason::Git, "this push ends before its list of refs does").into());
            }
            if let Some(refusals) = push.refusals(&branches) {
                let refused = Refused::new(Reason::Git, refusals.first().cloned().unwrap_or_default());
                return Err(Stopped { refused, report: push.report(&refusals) });
            }
        }
    }
    Ok(None)
}

/// `body`, of which `scanner` has seen the start, breaks off in place of a piece that is refused.
pub fn watched(body: Body, mut scanner: Scanner, on_refusal: impl Fn(Refused) + Send + 'static) -> Body {
    let mut to_skip = scanner.seen;
    let frames = BodyStream::new(body).map(move |frame| {
        let frame = frame?;
        let piece = frame.data_ref().map_or(&[][..], |data| data);
        let (skipped, new) = piece.split_at(to_skip.min(piece.len()));
        to_skip -= skipped.len();
        scanner.read(new).map_err(&on_refusal).map_err(|()| BoxError::from("the request was refused"))?;
        Ok(frame)
    });
    BodyExt::boxed_unsync(StreamBody::new(frames))
}

/// Reads until `is_enough` or the end, and leaves the body as it was.
async fn read(body: &mut Body, mut is_enough: impl FnMut(&[u8]) -> Result<bool, Refused>) -> Result<Bytes, Refused> {
    let (mut start, mut trailers) = (Vec::new(), None);
    let fill = async {
        while trailers.is_none() && !is_enough(&start)? {
            if start.len() > LONGEST_READ {
                return Err(Refused::ambiguous(
                    "more than 1 MiB of its body would have to be checked; give it a Content-Type",
                ));
            }
            match body.frame().await.map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(data))) => start.extend_from_slice(&data),
                Some(Ok(Err(last))) => trailers = Some(last),
                Some(Err(_)) => return Err(Refused::ambiguous("its body breaks off")),
                None => break,
            }
        }
        Ok(())
    };
    timeout(READ_WITHIN, fill).await.map_err(|_| Refused::ambiguous("its body does not come"))??;
    let start = Bytes::from(start);
    let read = [Frame::data(start.clone())].into_iter().chain(trailers).map(Ok).collect();
    *body = rejoined(read, std::mem::take(body));
    Ok(start)
}

/// Notices an HTTP/1 head that has both a length and a transfer encoding, of which hyper shows only the second. A body
/// that holds such a head looks the same.
#[derive(Default)]
pub struct TwoLengths {
    /// The start of the current line.
    line: Vec<u8>,
    has: [bool; 2],
}

impl TwoLengths {
    const NAMES: [&[u8]; 2] = [b"content-length:", b"transfer-encoding:"];

    pub fn are_in(&mut self, bytes: &[u8]) -> bool {
        let mut found = false;
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(piece.iter().take(20_usize.saturating_sub(self.line.len())).map(u8::to_ascii_lowercase));
            if piece.ends_with(b"\n") {
                let goes_on = !self.line.trim_ascii().is_empty();
                self.has = [0, 1].map(|at| goes_on && (self.has[at] || self.line.starts_with(Self::NAMES[at])));
                found |= self.has == [true; 2];
                self.line.clear();
            }
        }
        found
    }
}
