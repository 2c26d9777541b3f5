//! Reads a short body whole.

use std::io::{self, Read};

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::{Frame, Incoming};
use hyper::header::CONTENT_ENCODING;

use crate::proxy::inspect::{Body, rejoined, whole};

pub fn boxed(body: Incoming) -> Body {
    body.map_err(Into::into).boxed_unsync()
}

/// `None` if it is longer than `most`. Either way the body is left as it was.
pub async fn peek(body: &mut Body, most: usize) -> io::Result<Option<Bytes>> {
    peek_if(body, most, |_| true).await
}

/// Also `None` as soon as its start is of no interest.
pub async fn peek_if(body: &mut Body, most: usize, goes_on: impl Fn(&[u8]) -> bool) -> io::Result<Option<Bytes>> {
    let (mut start, mut trailers, mut is_whole) = (Vec::new(), None, false);
    while !is_whole && start.len() <= most && goes_on(&start) {
        match body.frame().await.transpose().map_err(io::Error::other)?.map(Frame::into_data) {
            Some(Ok(data)) => start.extend_from_slice(&data),
            last => (trailers, is_whole) = (last.and_then(Result::err), true),
        }
    }
    let (start, rest) = (Bytes::from(start), std::mem::take(body));
    let is_plain = is_whole && trailers.is_none();
    let read = [Frame::data(start.clone())].into_iter().chain(trailers).map(Ok).collect();
    *body = if is_plain { whole(start.clone()) } else { rejoined(read, if is_whole { Body::default() } else { rest }) };
    Ok(is_whole.then_some(start))
}

/// Of an answer that has been scrubbed, which packs it without making it shorter.
pub fn inflated(headers: &HeaderMap, bytes: Bytes) -> Option<Bytes> {
    let coding = headers.get_all(CONTENT_ENCODING).iter().flat_map(|it| it.to_str()).collect::<String>().to_lowercase();
    let mut plain = Vec::new();
    match () {
        () if bytes.is_empty() => return Some(bytes),
        () if coding.contains("gzip") => MultiGzDecoder::new(&*bytes).read_to_end(&mut plain).ok()?,
        () if coding.contains("deflate") => ZlibDecoder::new(&*bytes).read_to_end(&mut plain).ok()?,
        () => return Some(bytes),
    };
    Some(plain.into())
}
