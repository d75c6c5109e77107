//! Derives what a model sees of a tool from the struct that parses its arguments.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Map, Value, json};

use super::input::Window;
use super::{Spec, Tool};

pub fn spec<T: Tool>() -> Spec {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings.with_transform(RecursiveTransform(plain)).into_generator();
    let mut parameters = std::mem::take(generator.into_root_schema_for::<T>().ensure_object());
    parameters.shift_remove("title");
    let about = parameters.shift_remove("description");
    let description = about.as_ref().and_then(Value::as_str).unwrap_or_default().to_owned();

    if let Value::Object(own) = parameters.entry("properties").or_insert(Map::new().into()) {
        let text = |about: &str| json!({ "type": "string", "description": about });
        let count = |least: usize, most: usize, about: String| json!({ "type": "integer", "minimum": least, "maximum": most, "description": about });
        let rows = format!("Rows to return. Default: {}.", Window::default().limit);
        let shared = [
            (T::NEEDS.takes_case(), "case", text("From `cases`. Needless if there is one.")),
            (T::NEEDS.takes_pid(), "pid", text("The process. Default: that of the finding.")),
            (T::PAGED, "offset", count(0, Window::MAX_OFFSET, "Rows to skip.".into())),
            (T::PAGED, "limit", count(1, Window::MAX_LIMIT, rows)),
        ];
        let shared = shared.into_iter().filter(|(taken, ..)| *taken);
        own.extend(shared.map(|(_, name, schema)| (name.to_owned(), schema)));
    }
    Spec { name: T::NAME, description: description + &T::appendix(), parameters }
}

/// Several endpoints refuse a list of types, or a format that they do not know.
fn plain(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.retain(|key, _| key != "format" && key != "default");
    if let Some(first) = schema.get("type").and_then(|types| types.get(0)).cloned() {
        schema.insert("type".into(), first);
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::String(about)) = schema.get_mut("description") {
        *about = about.replace('\n', " ");
    }
}
