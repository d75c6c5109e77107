//! Read-only SQL over a case.
//!
//! Each script gets a new temporary database, filled with only the tables that it names. SQLite is
//! told to allow nothing but reading, and is bounded in time, memory and rows. That guards against
//! mistakes. It is no security boundary: a person's approval is.

mod rows;
mod tables;

use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use hrr_pipe_sdk::text;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, Statement};
use serde_json::Value;

pub use self::rows::Rows;
use self::tables::TABLES;
use crate::bounded::{Abandoned, TICK};
use crate::case::Served;
use crate::values::{exact_integer, is_id};
use crate::{Failure, Result, fail};

const MAX_SCRIPT: usize = 20_000;
const MAX_VALUE: i32 = 4 << 20;
const MAX_HEAP: u64 = 256 << 20;
/// Of 4 KiB each, in the temporary file.
const MAX_PAGES: u64 = 2 << 20;

/// The bounds of one script.
#[derive(Clone, Copy)]
pub struct Limits {
    /// For filling the tables and running it.
    pub time: Duration,
    /// The rows that are returned.
    pub rows: usize,
    /// Their size as JSON.
    pub bytes: usize,
}

impl Limits {
    pub(crate) const FOR_A_MODEL: Self =
        Self { time: Duration::from_secs(120), rows: 200, bytes: 8_000 };
}

/// The tables, as the very statements that create them.
pub fn tables() -> String {
    TABLES.map(|table| table.definition).join("\n")
}

pub(crate) fn check_length(script: &str) -> Result<()> {
    if script.len() > MAX_SCRIPT {
        fail!("the script is longer than {MAX_SCRIPT} bytes; shorten it");
    }
    Ok(())
}

pub(crate) fn run(
    served: &Served,
    pid: Option<u64>,
    script: &str,
    limits: Limits,
    abandoned: &Abandoned,
) -> Result<Rows> {
    let not_started = |why: Failure| Failure(format!("the script could not start: {why}"));
    check_length(script)?;
    let _turn = wait_for_turn(abandoned)?;
    let mut database = open(abandoned).map_err(|error| not_started(error.into()))?;

    // A mistake is found before the slow part.
    database.authorizer(Some(only_reads))?;
    prepare(&database, script)?;
    database.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;

    // SQLite does not tell the authorizer of every table in a join, so the text decides.
    let (mut found, lower) = (Rows::default(), script.to_lowercase());
    for table in TABLES.iter().filter(|table| lower.contains(table.name)) {
        table.fill(&mut database, served, pid, abandoned, &mut found).map_err(not_started)?;
    }
    database.execute_batch("PRAGMA query_only = ON")?;
    database.authorizer(Some(only_reads))?;
    collect(&mut prepare(&database, script)?, limits, &mut found)
        .map_err(|error| explain(&error, script))?;
    found.notes.extend(may_mix_up_hex(&lower).then(|| HEX_IS_TEXT.to_owned()));
    Ok(found)
}

const HEX_IS_TEXT: &str = "`address`, `base` and `stream` are text, and never equal a bare 0x \
                           number. Quote it, or compare it with `address_int` or `base_int`.";

/// SQLite compares such text with a number without complaint, and finds nothing.
fn may_mix_up_hex(script: &str) -> bool {
    let mut words = script.split(|it: char| !it.is_alphanumeric() && it != '_');
    script.split('\'').step_by(2).any(|unquoted| unquoted.contains("0x"))
        && words.any(|word| matches!(word, "address" | "base" | "stream"))
}

/// The memory limit is one for the whole process, so scripts run one at a time.
fn wait_for_turn(abandoned: &Abandoned) -> Result<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    while !abandoned.is_set() {
        match TURN.try_lock() {
            Ok(turn) => return Ok(turn),
            Err(TryLockError::Poisoned(turn)) => return Ok(turn.into_inner()),
            Err(TryLockError::WouldBlock) => std::thread::sleep(TICK),
        }
    }
    fail!("the script was dropped while it waited for another")
}

fn open(abandoned: &Abandoned) -> rusqlite::Result<Connection> {
    // With no name, the database spills to a private file that is gone when it closes.
    let mut database = Connection::open("")?;
    database.execute_batch(&format!(
        "PRAGMA hard_heap_limit = {MAX_HEAP}; PRAGMA max_page_count = {MAX_PAGES};
         PRAGMA journal_mode = OFF; {}",
        tables()
    ))?;
    // Otherwise a wrong column in double quotes is a string, and `"duration" > 5` holds for all rows.
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    database.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    database.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE)?;
    let abandoned = abandoned.clone();
    database.progress_handler(1_000, Some(move || abandoned.is_set()))?;
    Ok(database)
}

fn only_reads(context: AuthContext<'_>) -> Authorization {
    match context.action {
        AuthAction::Function { function_name: "load_extension" | "fts3_tokenizer" } => {
            Authorization::Deny
        }
        AuthAction::Select
        | AuthAction::Read { .. }
        | AuthAction::Function { .. }
        | AuthAction::Recursive => Authorization::Allow,
        _ => Authorization::Deny,
    }
}

const ONLY_SELECT: &str = "a script may only read; write one SELECT statement";

fn prepare<'a>(database: &'a Connection, script: &str) -> Result<Statement<'a>> {
    if script.contains('\0') {
        fail!("the script holds a NUL character; remove it");
    }
    let statement = database.prepare(script).map_err(|error| explain(&error, script))?;
    if statement.column_count() == 0 || !statement.readonly() {
        fail!("{ONLY_SELECT}");
    }
    Ok(statement)
}

fn collect(
    statement: &mut Statement<'_>,
    limits: Limits,
    found: &mut Rows,
) -> rusqlite::Result<()> {
    found.columns = statement.column_names().map(str::to_owned).collect();
    let (mut rows, mut bytes) = (statement.query([])?, 0);
    while let Some(row) = rows.next()? {
        let mut cells = Vec::new();
        for (index, name) in found.columns.iter().enumerate() {
            let value = cell(name, row.get_ref(index)?);
            bytes += value.to_string().len() + 1;
            found.truncated = bytes > limits.bytes || found.rows.len() == limits.rows;
            if found.truncated {
                let shown = text::counted(found.rows.len() as u64, "row fits", "rows fit");
                found.notes.push(format!("Only {shown} the limits, and there are more."));
                return Ok(());
            }
            cells.push(value);
        }
        found.rows.push(cells);
    }
    found.notes.extend(found.rows.is_empty().then(|| "No row matches.".to_owned()));
    Ok(())
}

fn cell(column: &str, value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => exact_integer(is_id(column), number.into()),
        ValueRef::Real(number) if number.is_finite() => number.into(),
        // JSON would make it null, which means "not recorded".
        ValueRef::Real(number) => number.to_string().into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => format!("{{{} bytes}}", bytes.len()).into(),
    }
}

/// SQLite's complaint, with its line and a fix.
fn explain(error: &rusqlite::Error, script: &str) -> Failure {
    let (code, message, line) = match error {
        rusqlite::Error::MultipleStatement => return Failure::new(ONLY_SELECT),
        rusqlite::Error::SqlInputError { error, msg, offset, .. } => {
            let before = script.bytes().take(usize::try_from(*offset).unwrap_or(0));
            let line = 1 + before.filter(|&byte| byte == b'\n').count();
            (Some(error.code), msg.clone(), format!("line {line}: "))
        }
        other => (other.sqlite_error_code(), other.to_string(), String::new()),
    };
    let named = TABLES.iter().filter(|table| script.to_lowercase().contains(table.name));
    let fix = match code {
        Some(ErrorCode::AuthorizationForStatementDenied) => return Failure::new(ONLY_SELECT),
        Some(ErrorCode::OutOfMemory | ErrorCode::TooBig | ErrorCode::DiskFull) => format!(
            "a script may use {} of memory, and {} for one value, so select less",
            text::bytes(MAX_HEAP),
            text::bytes(MAX_VALUE.unsigned_abs().into())
        ),
        _ if message.starts_with("no such table") => {
            format!("the tables are {}", TABLES.map(|table| table.name).join(", "))
        }
        _ if message.starts_with("no such column") && named.clone().next().is_some() => {
            let columns = named.map(|it| format!("{} has {}", it.name, it.columns().join(", ")));
            Vec::from_iter(columns).join("; ")
        }
        _ => "write one SELECT statement in SQLite's dialect".to_owned(),
    };
    Failure(format!("{line}{message}; {fix}"))
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self(format!("SQLite: {error}"))
    }
}
