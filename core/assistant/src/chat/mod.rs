//! The tool loop: a question goes to a model, which calls tools until it can answer.

mod client;
mod config;
mod endpoint;
mod history;
mod reply;
mod user;

use std::io::Write;
use std::time::Duration;

use hrr_pipe_sdk::text;
use serde_json::{Value, json};

use self::client::{Client, PostError};
pub use self::config::named;
pub use self::endpoint::Endpoint;
use self::history::History;
use self::reply::{Asked, Reply};
pub use self::user::{Approval, Stopped, User};
use crate::tools::Refusal;
use crate::{Failure, Result, Toolbox, fail};

/// Rounds with tools. One more follows without them.
const ROUNDS: usize = 20;
const CALLS_A_ROUND: usize = 16;
const ANSWER_NOW: &str = "No more tools can be called. Answer the question now from the results \
                          above, and say what is still unknown.";

/// The model's last word on a question.
pub struct Answer {
    /// Untrusted text.
    pub text: String,
    /// What should weaken a reader's trust in it.
    pub caveats: Vec<String>,
}

/// Questions about the cases of one toolbox. Each sees those before it.
pub struct Conversation {
    toolbox: Toolbox,
    client: Client,
    history: History,
    transcript: Box<dyn Write>,
    turns: usize,
}

impl Conversation {
    /// `limit` bounds each request with its retries. `transcript` gets a line of JSON for each step.
    pub fn new(
        toolbox: Toolbox,
        endpoint: Endpoint,
        limit: Duration,
        transcript: Box<dyn Write>,
    ) -> Self {
        let (history, client) = (History::new(toolbox.briefing()), Client::new(endpoint, limit));
        Self { toolbox, client, history, transcript, turns: 0 }
    }

    /// Runs the loop for one question.
    pub fn ask(&mut self, question: &str, user: &dyn User) -> Result<Answer, Stopped> {
        let endpoint = &self.client.endpoint;
        self.record(json!({
            "kind": "question",
            "text": question,
            "endpoint": endpoint.place(),
            "model": endpoint.model,
        }))?;
        self.history.begin(question);
        let answer = self.rounds(user);
        if let Err(stopped) = &answer {
            self.history.forget_open();
            self.record(match stopped {
                Stopped::Cancelled => json!({ "kind": "cancelled" }),
                Stopped::Failed(why) => json!({ "kind": "failed", "error": why.0 }),
            })?;
        }
        answer
    }

    fn rounds(&mut self, user: &dyn User) -> Result<Answer, Stopped> {
        let mut results = 0;
        for _ in 0..ROUNDS {
            let mut reply = self.complete(true, user)?;
            if reply.calls.is_empty() {
                return Ok(conclude(reply, results, None)?);
            }
            for (index, asked) in reply.calls.drain(..).enumerate() {
                results += usize::from(self.serve(index, asked, user)?);
            }
        }
        let reply = self.complete(false, user)?;
        if !reply.calls.is_empty() {
            fail!("the model still called tools after {ROUNDS} rounds; ask something narrower");
        }
        let hurried = format!("The model was made to answer after {ROUNDS} rounds of tool calls.");
        Ok(conclude(reply, results, Some(hurried))?)
    }

    fn complete(&mut self, with_tools: bool, user: &dyn User) -> Result<Reply, Stopped> {
        let request = self.request(with_tools);
        let mut posted = self.client.post(&request, user);
        if matches!(posted, Err(PostError::Overflow(_))) && self.history.halve() {
            user.tell("the model's context is full, so the history is shortened and sent again");
            let request = self.request(with_tools);
            posted = self.client.post(&request, user);
        }
        let body = posted.map_err(|error| match error {
            PostError::Overflow(why) => why.into(),
            PostError::Stopped(stopped) => stopped,
        })?;
        self.turns += 1;
        let mut reply = Reply::of(&body, self.turns);
        reply.text = self.client.endpoint.hide_key(&reply.text);
        self.record(json!({ "kind": "model", "text": reply.text, "cut_by": reply.cut }))?;
        self.history.add_said(reply.message.clone());
        Ok(reply)
    }

    fn request(&mut self, with_tools: bool) -> Value {
        let (mut request, mut messages) =
            (self.client.endpoint.fields.clone(), self.history.messages());
        if with_tools {
            let tools = self.toolbox.offered().map(|spec| {
                let (name, about, parameters) = (spec.name, spec.description, spec.parameters);
                let function =
                    json!({ "name": name, "description": about, "parameters": parameters });
                json!({ "type": "function", "function": function })
            });
            request.insert("tools".into(), tools.collect());
        } else {
            // It stays out of the history, where it would pass for a new question.
            messages.push(json!({ "role": "user", "content": ANSWER_NOW }));
        }
        request.insert("model".into(), self.client.endpoint.model.as_str().into());
        request.insert("messages".into(), messages.into());
        request.into()
    }

    /// Gives one call its reply, whatever becomes of it. Returns whether that was a result.
    fn serve(&mut self, index: usize, asked: Asked, user: &dyn User) -> Result<bool> {
        let shown = |words: &str, most| text::clip(&self.client.endpoint.hide_key(words), most);
        user.tell(&format!("tool: {}", shown(&format!("{} {}", asked.name, asked.written), 300)));
        let result = self.run(index, &asked, user).map_err(|why| shown(&why.0, 8_000));
        if let Err(why) = &result {
            user.tell(&format!("  {}", text::clip(why, 300)));
        }
        let is_result = result.is_ok();
        let content = result.unwrap_or_else(|why| json!({ "error": why }));
        self.history.add_result(asked.id, content.to_string());
        let (name, arguments) = (asked.name, asked.written);
        self.record(
            json!({ "kind": "tool", "name": name, "arguments": arguments, "result": content }),
        )?;
        Ok(is_result)
    }

    fn run(&self, index: usize, asked: &Asked, user: &dyn User) -> Result<Value> {
        if user.cancelled() {
            fail!("not run: cancelled by the user");
        }
        if index >= CALLS_A_ROUND {
            fail!("not run: at most {CALLS_A_ROUND} calls are made in a round; ask for it again");
        }
        let call = self.toolbox.prepare(&asked.name, asked.arguments.clone()?);
        let call = call.map_err(|(Refusal::NoSuchTool(why) | Refusal::Arguments(why))| why)?;
        let script = call.script.as_deref().map(|script| self.client.endpoint.hide_key(script));
        match script.map_or(Approval::Yes, |script| user.approve(&script)) {
            Approval::No if !user.cancelled() => {
                fail!("not run: the user refused this script; do not offer it again")
            }
            Approval::Silence if !user.cancelled() => {
                fail!("not run: the user did not answer whether this script may run")
            }
            Approval::Yes => call.run(&|| user.cancelled()),
            _ => fail!("not run: cancelled by the user"),
        }
    }

    fn record(&mut self, mut step: Value) -> Result<()> {
        self.client.endpoint.hide_in(&mut step);
        let line = text::escape_json(&step.to_string()) + "\n";
        self.transcript.write_all(line.as_bytes()).map_err(|error| {
            Failure(format!("cannot write the transcript: {error}; name another with --transcript"))
        })
    }
}

fn conclude(reply: Reply, results: usize, hurried: Option<String>) -> Result<Answer> {
    if reply.text.trim().is_empty() {
        match reply.cut {
            Some(by) => fail!("the model was cut off by {by} before it answered"),
            None => fail!("the model gave an empty answer; ask again, or try another model"),
        }
    }
    let unfounded = "No tool gave the model a result for this question, so it may be guessing. If \
                     that is always so, check that the server supports tool calls.";
    let caveats = [
        (results == 0).then(|| unfounded.to_owned()),
        reply.cut.map(|by| format!("The answer was cut off by {by}.")),
        hurried,
    ];
    Ok(Answer { text: reply.text, caveats: caveats.into_iter().flatten().collect() })
}
