//! `ask` against a real `llama-server`. It proves the wire format, not the quality of answers.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use crate::assistant_kit::{KEY, transcript, with_archive};
use crate::machine::{assert_mentions, finish, wait_until};

const TEMPLATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/assistant_llama.jinja");

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn is_ready(port: u16) -> std::io::Result<bool> {
    let (mut stream, mut reply) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
    stream.write_all(b"GET /health HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut reply)?;
    Ok(reply.contains(" 200 "))
}

#[test]
#[ignore = "needs HRR_PIPE_TEST_LLAMA_SERVER and HRR_PIPE_TEST_LLAMA_MODEL; see docs/internals/testing.md"]
fn llama_server_completes_a_tool_call() {
    let variable = |name| std::env::var_os(name).unwrap_or_else(|| panic!("set {name}"));
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let flags = format!(
        "--host 127.0.0.1 --port {port} --api-key {KEY} --jinja --temp 0 -c 4096 -n 48 -np 1 -t 1"
    );
    let server = Command::new(variable("HRR_PIPE_TEST_LLAMA_SERVER"))
        .args(["-m".into(), variable("HRR_PIPE_TEST_LLAMA_MODEL")])
        .args(["--chat-template-file", TEMPLATE])
        .args(flags.split(' '))
        .stdin(Stdio::null())
        .spawn();
    let mut server = Server(server.unwrap());
    wait_until("the model is loaded", || {
        assert_eq!(server.0.try_wait().unwrap(), None, "llama-server ended");
        is_ready(port).unwrap_or(false)
    });

    let machine = with_archive(&["needle_kernel"]);
    let words = format!("ask a.hrr --endpoint http://127.0.0.1:{port}/v1 --model small");
    let said = finish(machine.command(&words).arg("Which kernels ran?").spawn().unwrap());
    println!("{}{}", said.err, said.out);
    assert_eq!(said.status, Some(0));
    let steps = transcript(&machine);
    let call = steps.iter().find(|step| step["kind"] == "tool").expect("no tool was called");
    assert_mentions(&call["result"], "needle_kernel");
    assert_eq!(steps.last().unwrap()["kind"], "model");
}
