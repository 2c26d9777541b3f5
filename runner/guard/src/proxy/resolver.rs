//! Asks the two dnsmasq, which ask the world and open the addresses that they answer with.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use hickory_proto::op::{Edns, Message, Query, ResponseCode};
use hickory_proto::rr::{Name, RData, RecordType};
use hole_compiler::value::HostName;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::{sleep, timeout};

use super::state::{Policy, Proxy};

pub const LARGEST_DATAGRAM: u16 = 1232;
pub const PATIENCE: Duration = Duration::from_secs(10);
/// Where there may be no resolver at all.
pub const SHORT_PATIENCE: Duration = Duration::from_millis(1500);
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(2);
/// They restart when the rules change.
const RESTART: Duration = Duration::from_millis(10);
const SURVEY_EVERY: Duration = Duration::from_secs(60);
const SURVEY_AGAIN_AFTER: Duration = Duration::from_secs(2);

/// Nothing of the sandbox's own message goes out but the name and the type. `None` if there is no answer in time, or
/// the name is no longer allowed.
pub async fn ask(
    proxy: &Proxy,
    name: Option<&HostName>,
    query: Query,
    over_tcp: bool,
    patience: Duration,
) -> Option<Message> {
    let mut question = Message::query();
    question.metadata.recursion_desired = true;
    let mut edns = Edns::new();
    edns.set_max_payload(LARGEST_DATAGRAM);
    question.add_query(Query::query(query.name.to_lowercase(), query.query_type)).set_edns(edns);
    let bytes = question.to_vec().ok()?;
    let until_answered = async {
        loop {
            let policy = proxy.policy();
            if !name.map_or(policy.matcher.unrestricted, |name| policy.resolves(name) || policy.surveys(name)) {
                return None;
            }
            let port = policy.resolver_of(name);
            let answer = if over_tcp { by_stream(port, &bytes).await } else { by_datagram(port, &bytes).await };
            match answer {
                // An answer from before a change has opened nothing in the new rules.
                Ok(answer) if Arc::ptr_eq(&policy, &proxy.policy()) => {
                    let answer = Message::from_vec(&answer).ok().filter(|it| it.metadata.id == question.metadata.id)?;
                    if let Some(name) = name {
                        learn(proxy, &policy, name, &answer);
                        if query.query_type == RecordType::A {
                            policy.answers.keep(name, &answer, Instant::now());
                        }
                    }
                    return Some(answer);
                }
                _ => sleep(RESTART).await,
            }
        }
    };
    timeout(patience, until_answered).await.ok()?
}

pub fn learn(proxy: &Proxy, policy: &Policy, name: &HostName, answer: &Message) {
    addresses(answer).for_each(|address| proxy.book().learn(&policy.matcher, name, address));
}

pub fn addresses(answer: &Message) -> impl Iterator<Item = Ipv4Addr> {
    answer.answers.iter().filter_map(|record| if let RData::A(address) = &record.data { Some(address.0) } else { None })
}

async fn by_datagram(port: u16, question: &[u8]) -> io::Result<Vec<u8>> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    socket.connect((Ipv4Addr::LOCALHOST, port)).await?;
    socket.send(question).await?;
    let mut answer = Vec::with_capacity(4096);
    timeout(ASK_AGAIN_AFTER, socket.recv_buf(&mut answer)).await??;
    Ok(answer)
}

async fn by_stream(port: u16, question: &[u8]) -> io::Result<Vec<u8>> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    write_message(&mut stream, question).await?;
    read_message(&mut stream).await
}

pub async fn write_message(stream: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    let length = u16::try_from(message.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), message].concat()).await
}

pub async fn read_message(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut message = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut message).await.map(|_| message)
}

/// Learns its addresses, without the sandbox having asked. `false` if no answer came.
pub async fn look_up(proxy: &Proxy, name: HostName, patience: Duration) -> bool {
    let (Ok(_place), Ok(spelled)) = (proxy.lookups.acquire().await, Name::from_ascii(format!("{name}."))) else {
        return true;
    };
    let answer = ask(proxy, Some(&name), Query::query(spelled, RecordType::A), false, patience).await;
    answer.is_some_and(|it| it.metadata.response_code != ResponseCode::ServFail)
}

/// Learns where the hosts with rules are. `false` if one has gone unanswered.
async fn survey(proxy: &Proxy, policy: &Policy) -> bool {
    let names = Vec::from_iter(policy.matcher.surveyed().map(|(name, _)| name.clone()));
    // All connections wait for this. Until it ends, only an open address leads round a rule.
    let patience =
        if policy.matcher.opens_addresses() && policy.upstream.is_none() { PATIENCE } else { SHORT_PATIENCE };
    let answered = stream::iter(names).map(|name| look_up(proxy, name, patience)).buffer_unordered(64);
    answered.fold(true, async |all, one| all && one).await
}

/// Waits for the first survey under this policy.
pub async fn survey_limited(proxy: &Proxy, policy: &Policy) {
    if !policy.matcher.limits.is_empty() {
        Box::pin(policy.surveyed.get_or_init(|| survey(proxy, policy))).await;
    }
}

pub async fn keep_surveying(proxy: &Proxy) {
    let policy = proxy.policy();
    survey_limited(proxy, &policy).await;
    let mut is_complete = policy.surveyed.get().is_none_or(|it| *it);
    drop(policy);
    let mut again_after = SURVEY_AGAIN_AFTER;
    while !proxy.policy().matcher.limits.is_empty() {
        sleep(if is_complete { SURVEY_EVERY } else { again_after }).await;
        again_after = if is_complete { SURVEY_AGAIN_AFTER } else { SURVEY_EVERY.min(again_after * 2) };
        is_complete = survey(proxy, &proxy.policy()).await;
    }
}
