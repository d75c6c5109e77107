//! Calls across the `abi_stable` boundary, to a plugin in this process.

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{RResult, RSlice, RStr};
use hrr_pipe_abi::{Endpoint, Object, PluginRef, Reply};
use hrr_pipe_sdk::{Result, Stop, internal, wire};

use super::call::Link;

/// A running stage in this process.
pub(super) struct Local(Object);

impl Local {
    pub fn describe(plugin: PluginRef, host: impl Endpoint + 'static) -> Result<Vec<u8>> {
        let stages = plugin.describe()(Object::from_value(host, TD_Opaque)).into_result();
        stages.map(Vec::from).map_err(|error| wire::decode_stop(&error))
    }

    pub fn create(
        plugin: PluginRef,
        name: &str,
        settings: &str,
        host: impl Endpoint + 'static,
    ) -> Result<Self> {
        let host = Object::from_value(host, TD_Opaque);
        let stage = plugin.create()(name.into(), settings.into(), host).into_result();
        stage.map(Self).map_err(|error| wire::decode_stop(&error))
    }
}

impl Link for Local {
    fn call(&mut self, method: &str, data: &[u8]) -> Result<Vec<u8>, String> {
        self.0.call(method.into(), data.into()).into_result().map(Vec::from).map_err(String::from)
    }
}

/// A stage that is part of this program. After a failure, the next call gets a fresh instance.
pub(crate) struct BuiltIn {
    name: String,
    settings: String,
    instance: Option<Local>,
}

impl BuiltIn {
    pub fn describe_all() -> Result<Vec<u8>> {
        Local::describe(internal::root_module(), SameProgram)
    }

    pub fn create(name: &str, settings: String) -> Result<Self> {
        let mut stage = Self { name: name.to_owned(), settings, instance: None };
        stage.instance = Some(stage.instantiate()?);
        Ok(stage)
    }

    fn instantiate(&self) -> Result<Local> {
        Local::create(internal::root_module(), &self.name, &self.settings, SameProgram)
    }
}

impl Link for BuiltIn {
    fn call(&mut self, method: &str, data: &[u8]) -> Result<Vec<u8>, String> {
        let instance = self.instance.take().map_or_else(|| self.instantiate(), Ok);
        let mut instance = instance.map_err(|stop| wire::encode_stop(&stop))?;
        let answer = instance.call(method, data);
        // A stage that failed may have panicked, and then refuses every call.
        let failed = answer.as_ref().is_err_and(|error| {
            error != wire::UNSUPPORTED && matches!(wire::decode_stop(error), Stop::Fail { .. })
        });
        self.instance = (!failed).then_some(instance);
        answer
    }
}

/// The host as built-in stages see it. They share our `tracing`, so they need nothing of it.
struct SameProgram;

impl Endpoint for SameProgram {
    fn call(&self, _: RStr<'_>, _: RSlice<'_, u8>) -> Reply {
        RResult::RErr(wire::UNSUPPORTED.into())
    }
}
