//! A strict scripted chat endpoint on loopback, an MCP client, and a terminal.
//!
//! Tests named `r01` to `r24` each hold one of the guarantees in `docs/internals/assistant.md`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::machine::{Machine, Said, finish, wait_until};

pub const KEY: &str = "sk-synthetic-0123456789";
pub const ENDLESS: &str =
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";
/// The sample crash, as [`with_sample`] writes it.
pub const SAMPLE: &str = "crash.hrr --workload-log crash.log";

pub fn with_archive(kernels: &[&str]) -> Machine {
    let mut machine = Machine::new();
    machine.archive(kernels);
    machine.set("HRR_PIPE_API_KEY", KEY);
    machine
}

pub fn with_sample() -> Machine {
    let machine = Machine::new();
    hrr_pipe_doubles::write_sample(&machine.home);
    machine
}

/// The steps of the only transcript.
pub fn transcript(machine: &Machine) -> Vec<Value> {
    let mut files = machine.path("work").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let file = files.find(|path| path.extension().is_some_and(|it| it == "jsonl")).unwrap();
    fs::read_to_string(file).unwrap().lines().map(|it| serde_json::from_str(it).unwrap()).collect()
}

#[derive(Clone)]
pub struct Request {
    /// The request line and the headers.
    pub head: String,
    pub body: Value,
}

impl Request {
    pub fn contents(&self, role: &str) -> Vec<&str> {
        let messages = self.body["messages"].as_array().unwrap().iter();
        messages.filter(|it| it["role"] == role).map(|it| it["content"].as_str().unwrap()).collect()
    }
}

/// A status, header lines, and a body.
#[derive(Clone)]
pub struct Reply(pub u16, pub String, pub Value);

/// The endpoint keeps the connection and says nothing.
pub const SILENCE: Reply = Reply(0, String::new(), Value::Null);

pub fn message(message: Value, finish_reason: &str) -> Reply {
    let choice = json!({ "message": message, "finish_reason": finish_reason });
    Reply(200, String::new(), json!({ "choices": [choice] }))
}

pub fn says(text: &str) -> Reply {
    message(json!({ "role": "assistant", "content": text }), "stop")
}

pub fn calls(calls: &[(&str, Value)]) -> Reply {
    let calls = calls.iter().enumerate().map(|(index, (name, arguments))| {
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        json!({ "id": format!("c{index}"), "type": "function", "function": function })
    });
    message(json!({ "role": "assistant", "tool_calls": Vec::from_iter(calls) }), "tool_calls")
}

pub fn error(status: u16, text: &str) -> Reply {
    Reply(status, "retry-after-ms: 1\r\n".into(), json!({ "error": { "message": text } }))
}

pub struct Endpoint {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Endpoint {
    /// Gives these replies in turn, and then the last for ever. A faulty history gets a 400.
    pub fn replying(replies: impl Into<Vec<Reply>>) -> Self {
        let (listener, replies) = (TcpListener::bind("127.0.0.1:0").unwrap(), replies.into());
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let seen = Arc::clone(&requests);
        std::thread::spawn(move || {
            let mut held = Vec::new();
            for (turn, stream) in listener.incoming().enumerate() {
                let mut stream = stream.unwrap();
                let request = receive(&stream);
                let scripted = replies[turn.min(replies.len() - 1)].clone();
                let Reply(status, headers, body) =
                    flaw(&request.body).map_or(scripted, |it| error(400, it));
                seen.lock().unwrap().push(request);
                if status == 0 {
                    held.push(stream);
                    continue;
                }
                let body = body.to_string();
                let head =
                    format!("Connection: close\r\nContent-Length: {}\r\n{headers}", body.len());
                let _ = write!(stream, "HTTP/1.1 {status} Scripted\r\n{head}\r\n{body}");
            }
        });
        Self { url, requests }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn last(&self) -> Request {
        self.requests().pop().unwrap()
    }

    /// The words of a conversation about `a.hrr`. One more word is the question.
    pub fn ask(&self) -> String {
        format!("ask a.hrr --endpoint {} --model mock", self.url)
    }

    pub fn why(&self) -> String {
        self.ask() + " Why?"
    }
}

fn receive(stream: &TcpStream) -> Request {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head).unwrap() > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).unwrap();
    Request { head, body: serde_json::from_slice(&body).unwrap_or_default() }
}

/// What the strictest real endpoint would refuse.
fn flaw(body: &Value) -> Option<&'static str> {
    let Some(messages) = body["messages"].as_array() else { return Some("no messages") };
    let mut open = Vec::new();
    for message in messages {
        if message["role"] == "tool" {
            if open.pop() != Some(&message["tool_call_id"]) {
                return Some("a tool reply answers no call");
            }
        } else if !open.is_empty() {
            return Some("a call has no reply");
        }
        for call in message["tool_calls"].as_array().into_iter().flatten().rev() {
            let arguments = call["function"]["arguments"].as_str().unwrap_or_default();
            if !call["id"].is_string() || serde_json::from_str::<Value>(arguments).is_err() {
                return Some("a call is malformed");
            }
            open.push(&call["id"]);
        }
    }
    (!open.is_empty()).then_some("a call has no reply")
}

pub struct Mcp {
    child: Child,
    replies: BufReader<ChildStdout>,
    sent: u64,
}

impl Mcp {
    /// With no handshake yet.
    pub fn start(machine: &Machine, words: &str) -> Self {
        let mut child =
            machine.command(&format!("mcp {words}")).stdin(Stdio::piped()).spawn().unwrap();
        Self { replies: BufReader::new(child.stdout.take().unwrap()), child, sent: 0 }
    }

    pub fn ready(machine: &Machine, words: &str) -> Self {
        let (mut server, version) = (Self::start(machine, words), "2025-11-25");
        let client = json!({ "name": "test", "version": "1" });
        let hello = json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": client });
        assert_eq!(server.request("initialize", hello)["result"]["protocolVersion"], version);
        server.write(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        server
    }

    pub fn write(&mut self, message: &Value) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    /// Returns the request's id, and does not wait.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.sent += 1;
        self.write(
            &json!({ "jsonrpc": "2.0", "id": self.sent, "method": method, "params": params }),
        );
        self.sent
    }

    /// The very next line must be the reply.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let (id, mut line) = (self.send(method, params), String::new());
        self.replies.read_line(&mut line).unwrap();
        let reply: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(reply["id"], id, "{reply}");
        reply
    }

    pub fn tools(&mut self) -> Vec<Value> {
        self.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone()
    }

    pub fn reply(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let reply = self.reply(tool, arguments);
        let (result, text) = (&reply["result"], reply["result"]["content"][0]["text"].as_str());
        assert_eq!(result["isError"], false, "{reply}");
        assert_eq!(
            serde_json::from_str::<Value>(text.unwrap()).unwrap(),
            result["structuredContent"]
        );
        result["structuredContent"].clone()
    }

    #[track_caller]
    pub fn refuses(&mut self, tool: &str, arguments: Value, fragment: &str) {
        let reply = self.reply(tool, arguments);
        let text = reply["result"]["content"][0]["text"].as_str().unwrap_or_default();
        assert!(reply["result"]["isError"] == true && text.contains(fragment), "{reply}");
    }

    /// Closes stdin. `out` is whatever was still sent.
    pub fn end(mut self) -> Said {
        drop(self.child.stdin.take());
        let mut out = String::new();
        self.replies.read_to_string(&mut out).unwrap();
        Said { out, ..finish(self.child) }
    }
}

/// hrr-pipe on a pseudo-terminal, with a person who reads before typing.
pub struct Terminal {
    pub child: Child,
    keys: File,
    screen: Arc<Mutex<Vec<u8>>>,
    read: usize,
}

impl Terminal {
    pub fn start(machine: &Machine, words: &str) -> Self {
        use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keys = File::from(openpt(flags).unwrap());
        unlockpt(&keys).unwrap();
        let side = || ioctl_tiocgptpeer(&keys, flags).unwrap();
        let child = machine.command(words).stdin(side()).stdout(side()).stderr(side()).spawn();
        let screen = Arc::<Mutex<Vec<u8>>>::default();
        let (shown, output) = (Arc::clone(&screen), BufReader::new(keys.try_clone().unwrap()));
        let show = move |byte| shown.lock().unwrap().push(byte);
        std::thread::spawn(move || output.bytes().map_while(Result::ok).for_each(show));
        Self { child: child.unwrap(), keys, screen, read: 0 }
    }

    /// Waits for this text, past all that was waited for before, and then types.
    #[track_caller]
    pub fn after(&mut self, text: &str, typed: &str) {
        wait_until(text, || {
            let screen = self.screen.lock().unwrap();
            let at = screen[self.read..].windows(text.len()).position(|it| it == text.as_bytes());
            at.map(|at| self.read += at + text.len()).is_some()
        });
        self.keys.write_all(typed.as_bytes()).unwrap();
    }
}
