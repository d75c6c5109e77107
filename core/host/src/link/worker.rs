//! The process that holds one external stage. It contains crashes; it is no sandbox.

use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use abi_stable::std_types::{RResult, RSlice, RStr};
use hrr_pipe_abi::{Endpoint, Reply};
use hrr_pipe_sdk::{Result, Stop, wire};

use super::call::Link;
use super::channel::{self, LEVEL_VARIABLE};
use super::load;
use super::local::Local;

/// Loads `library` and answers the host, which holds the other end of stdin, until it hangs up.
pub fn serve(library: &Path) -> io::Result<()> {
    // A plugin that reads stdin must not eat frames.
    let socket = UnixStream::from(hrr_pipe_supervise::take_stdin()?);
    let mut requests = BufReader::new(socket.try_clone()?);
    let host = HostEnd(Arc::new(Mutex::new(socket)));

    let plugin = match load::open(library) {
        Ok(plugin) => plugin,
        Err(reason) => return host.reply(Err(reason)),
    };
    host.reply(encode_error(Local::describe(plugin, host.clone())))?;

    let (mut stage, mut body) = (None, Vec::new());
    while let Ok(method) = channel::read(&mut requests, &mut body) {
        host.reply(match (method.as_str(), &mut stage) {
            (channel::CREATE, _) => {
                encode_error(wire::decode(&body).and_then(|ask: channel::Create| {
                    stage = Some(Local::create(plugin, &ask.name, &ask.settings, host.clone())?);
                    Ok(Vec::new())
                }))
            }
            (method, Some(stage)) => stage.call(method, &body),
            (_, None) => encode_error(Err(Stop::fail("no stage was created"))),
        })?;
    }
    Ok(())
}

fn encode_error(result: Result<Vec<u8>>) -> Result<Vec<u8>, String> {
    result.map_err(|stop| wire::encode_stop(&stop))
}

/// The way to the host. A plugin's threads log through it too, hence the lock.
#[derive(Clone)]
struct HostEnd(Arc<Mutex<UnixStream>>);

impl HostEnd {
    fn send(&self, tag: &str, body: &[u8]) -> io::Result<()> {
        channel::write(&*self.0.lock().unwrap_or_else(PoisonError::into_inner), tag, body)
    }

    fn reply(&self, result: Result<Vec<u8>, String>) -> io::Result<()> {
        let (tag, body) = match &result {
            Ok(body) => (channel::OK, body.as_slice()),
            Err(error) => (channel::ERROR, error.as_bytes()),
        };
        match channel::check_size(body.len()) {
            Ok(_) => self.send(tag, body),
            Err(error) => self.send(channel::ERROR, error.to_string().as_bytes()),
        }
    }
}

impl Endpoint for HostEnd {
    fn call(&self, method: RStr<'_>, data: RSlice<'_, u8>) -> Reply {
        let answer = match method.as_str() {
            wire::LOG => self.send(wire::LOG, &data).map(|()| Vec::new()).map_err(Stop::from),
            wire::LOG_LEVEL => wire::encode(&std::env::var(LEVEL_VARIABLE).ok()),
            _ => return RResult::RErr(wire::UNSUPPORTED.into()),
        };
        encode_error(answer).map(Into::into).map_err(Into::into).into()
    }
}
