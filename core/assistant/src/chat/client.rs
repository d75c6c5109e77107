//! One request to the endpoint, with its retries.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hrr_pipe_sdk::text;
use serde_json::Value;
use ureq::http::HeaderMap;
use ureq::tls::{RootCerts, TlsConfig};

use super::{Endpoint, Stopped, User};
use crate::bounded::{self, Why};
use crate::{Failure, Result};

const CONNECT: Duration = Duration::from_secs(15);
const MAX_BODY: u64 = 4 << 20;
/// The waits before each retry, unless the server names one that is no longer than `MAX_WAIT`.
const BACKOFF: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(1)];
const MAX_WAIT: Duration = Duration::from_secs(120);

pub struct Client {
    pub endpoint: Endpoint,
    agent: ureq::Agent,
    /// For one request and all its retries.
    limit: Duration,
}

pub enum PostError {
    /// The request does not fit the model's context.
    Overflow(Failure),
    Stopped(Stopped),
}

struct Response {
    status: u16,
    headers: HeaderMap,
    body: String,
}

impl Client {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is far quicker to build"
    )]
    pub fn new(endpoint: Endpoint, limit: Duration) -> Self {
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .proxy(ureq::Proxy::try_from_env().filter(|_| !endpoint.is_loopback()))
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("hrr-pipe/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(CONNECT))
            // It only ends a request that was abandoned. The wait for one has its own bound.
            .timeout_global(Some(limit + CONNECT));
        Self { endpoint, agent: config.build().into(), limit }
    }

    /// The body of a successful reply.
    pub fn post(&self, body: &Value, user: &dyn User) -> Result<Value, PostError> {
        let (deadline, mut backoff) = (Instant::now() + self.limit, BACKOFF.into_iter());
        let mut wait = Duration::ZERO;
        loop {
            let (why, asked_wait) = match self.send(body, wait, deadline, user)? {
                Ok(reply) if (200..300).contains(&reply.status) => return self.parse(&reply),
                Ok(reply) if reply.is_overflow() => {
                    return Err(PostError::Overflow(Failure(self.explain(&reply))));
                }
                Ok(reply) if reply.may_retry() => (self.explain(&reply), reply.asked_wait()),
                Ok(reply) => return Err(failed(self.explain(&reply))),
                Err(error) if is_passing(&error) => (self.unreachable(&error), None),
                Err(error) => return Err(failed(self.unreachable(&error))),
            };
            let next = backoff.next().map(|usual| asked_wait.unwrap_or(usual));
            wait = next.filter(|&it| Instant::now() + it < deadline).ok_or_else(|| failed(&why))?;
            user.tell(&format!("trying again in {:.1} s: {why}", wait.as_secs_f64()));
        }
    }

    /// Sends after `wait`. A cancel ends both the wait and the request.
    fn send(
        &self,
        body: &Value,
        wait: Duration,
        deadline: Instant,
        user: &dyn User,
    ) -> Result<Result<Response, ureq::Error>, PostError> {
        let request = self.agent.post(&self.endpoint.uri).content_type("application/json");
        let request = match (&self.endpoint.key, &self.endpoint.key_header) {
            (Some(key), Some(name)) => request.header(name, key),
            (Some(key), None) => request.header("Authorization", format!("Bearer {key}")),
            (None, _) => request,
        };
        let body = body.to_string();
        let left = deadline.saturating_duration_since(Instant::now());
        let sent = bounded::run(left, Duration::ZERO, &|| user.cancelled(), move |abandoned| {
            std::thread::sleep(wait);
            if abandoned.is_set() {
                return Err(ureq::Error::ConnectionFailed);
            }
            let (head, mut body) = request.send(body)?.into_parts();
            let body = body.with_config().limit(MAX_BODY).read_to_vec()?;
            let body = String::from_utf8_lossy(&body).into_owned();
            Ok(Response { status: head.status.as_u16(), headers: head.headers, body })
        });
        sent.map_err(|halt| match halt.why {
            Why::Cancelled => PostError::Stopped(Stopped::Cancelled),
            Why::Lost => failed(halt),
            Why::TimedOut(_) => failed(format!(
                "{} timed out after {} s; allow more with --timeout",
                self.endpoint.place(),
                self.limit.as_secs()
            )),
        })
    }

    fn parse(&self, reply: &Response) -> Result<Value, PostError> {
        let body = serde_json::from_str::<Value>(&reply.body).ok();
        let Some(mut body) = body.filter(|body| body.pointer("/choices/0/message").is_some())
        else {
            let (place, said) = (self.endpoint.place(), self.said(reply));
            return Err(failed(format!("{place} sent no chat completion ({said}); check the URL")));
        };
        self.endpoint.hide_in(&mut body);
        Ok(body)
    }

    fn unreachable(&self, error: &ureq::Error) -> String {
        let (place, error) = (self.endpoint.place(), self.endpoint.hide(&error.to_string()));
        let fix = match error.contains("certificate") {
            true => "check the host's name, or name its authority's certificate in SSL_CERT_FILE",
            false => "check the URL, and that the server is up",
        };
        format!("no reply from {place}: {error}; {fix}")
    }

    fn explain(&self, reply: &Response) -> String {
        let (place, status) = (self.endpoint.place(), reply.status);
        let fix = match status {
            300..=399 => {
                return format!(
                    "{place} answered with a redirect ({status}), which is never followed because \
                     it would take the key and the evidence elsewhere; give the final URL"
                );
            }
            _ if reply.is_overflow() => "ask something narrower, or give the model more context",
            401 | 403 if self.endpoint.key.is_none() => {
                "no key was sent, so give this endpoint one"
            }
            401 | 403 => "check this endpoint's key",
            404 => "check the model's name and the URL, which often ends in /v1",
            429 if reply.is_out_of_quota() => "the account's quota is used up",
            408 | 409 | 429 | 500.. => "try again later",
            _ => "check that the model and the server support tool calls",
        };
        format!("{place} answered {status} ({}); {fix}", self.said(reply))
    }

    /// The server's own words, in any of the shapes that servers use.
    fn said(&self, reply: &Response) -> String {
        let body: Value = serde_json::from_str(&reply.body).unwrap_or_default();
        let places = ["/error/message", "/error", "/message", "/detail", "/0/error/message"];
        let message = places.iter().find_map(|place| body.pointer(place)?.as_str());
        // Written anew, JSON no longer spells a secret with escapes of the server's choosing.
        let whole = if body.is_null() { reply.body.clone() } else { body.to_string() };
        match message.unwrap_or(&whole).trim() {
            "" => "with no message".to_owned(),
            message => text::clip(&self.endpoint.hide(message), 400),
        }
    }
}

fn failed(why: impl ToString) -> PostError {
    PostError::Stopped(Stopped::Failed(Failure(why.to_string())))
}

/// A bad certificate arrives as invalid data, and stays bad.
fn is_passing(error: &ureq::Error) -> bool {
    use ureq::Error::{ConnectionFailed, HostNotFound, Io, Timeout};
    matches!(error, Timeout(_) | ConnectionFailed | HostNotFound)
        || matches!(error, Io(error) if error.kind() != std::io::ErrorKind::InvalidData)
}

impl Response {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn is_out_of_quota(&self) -> bool {
        self.body.contains("insufficient_quota")
    }

    /// As OpenAI and Azure, llama.cpp and vLLM say it.
    fn is_overflow(&self) -> bool {
        let signs = ["context_length_exceeded", "exceed_context_size", "maximum context length"];
        self.status == 413 || (self.status == 400 && signs.iter().any(|it| self.body.contains(it)))
    }

    fn may_retry(&self) -> bool {
        let usual = matches!(self.status, 408 | 409 | 429 | 500..) && !self.is_out_of_quota();
        let told = self.header("x-should-retry").and_then(|word| word.parse().ok());
        self.status >= 400 && told.unwrap_or(usual)
    }

    fn asked_wait(&self) -> Option<Duration> {
        let number = |name| self.header(name)?.trim().parse::<f64>().ok();
        let seconds = number("retry-after-ms").map(|ms| ms / 1000.0).or(number("retry-after"))?;
        Duration::try_from_secs_f64(seconds).ok().filter(|&wait| wait <= MAX_WAIT)
    }
}
