//! Turns an engine's settings into a built-in provider.

use std::time::Duration;

use agent_core::text::{Redactor, Secret};

use super::EngineConfig;
use crate::model::{BuildError, Clients, Model, ModelBuilder, Preset};

pub(super) type Variables<'a> = &'a dyn Fn(&str) -> Option<Secret>;

impl<T: Default> EngineConfig<T> {
    pub(super) fn build_model(
        &self,
        variables: Variables<'_>,
        clients: &mut Clients,
    ) -> Result<Model, BuildError> {
        let preset = self.server()?;
        let mut model = Model::builder(preset);
        macro_rules! set_if_given {
            ($($method:ident: $values:expr),* $(,)?) => {
                $(model = $values.into_iter().fold(model, ModelBuilder::$method);)*
            };
        }
        set_if_given! {
            base_url: self.url.as_ref(),
            key: self.key(&preset, variables)?,
            region: self.region.as_ref(),
            project: self.project.as_ref(),
            model: self.model.as_ref(),
            temperature: self.temperature,
            max_output_tokens: self.max_output_tokens,
            context_window: self.limits.context_window,
            stream: self.stream,
            reasoning_effort: self.reasoning_effort,
            prompt_cache: self.prompt_cache,
            split_think_tags: self.split_think_tags,
            echo_reasoning: self.echo_reasoning,
            output_cap: self.output_cap,
            lacks: self.lacks.iter().copied(),
            connect_timeout: duration("connect_timeout_seconds", self.connect_timeout_seconds)?,
            idle_timeout: duration("idle_timeout_seconds", self.idle_timeout_seconds)?,
            max_response_bytes: self.max_response_bytes,
        }
        for (name, price) in &self.prices {
            model = model.price(name, *price);
        }
        for (name, limits) in &self.model_limits {
            model = model.model_limits(name, *limits);
        }
        for (name, value) in &self.body {
            model = model.body_field(name, value.clone());
        }
        for (name, value) in &self.headers {
            model = model.header(name, value.as_str());
        }
        for (name, variable) in &self.headers_env {
            let Some(value) = look_up("`headers_env`", variable, variables)? else {
                let fix = format!("set the environment variable {}", redacted(variable));
                return Err(BuildError::invalid("`headers_env`", fix));
            };
            model = model.secret_header(name, value);
        }
        model = model.location_from(|name| variables(name).map(|value| value.expose().to_owned()));
        if self.cloud_credentials {
            model = model.cloud_credentials()?;
        } else if self.keyless {
            model = model.keyless();
        } else if self.key_env.is_none() && self.is_third_party(&preset) {
            model = model.withholding_key(format!(
                "no key was sent, as an engine with a bare `protocol` gets one only through `key_env`: if this server \
                 should have your usual key, add `key_env = \"{}\"` to the engine",
                preset.key_variable()
            ));
        }
        model.build_with(clients)
    }

    /// Whether the server speaks a vendor's protocol but is not that vendor's, and so must not get its key.
    fn is_third_party(&self, preset: &Preset) -> bool {
        let is_bare = self.preset.is_none() || !Preset::ALL.contains(preset);
        is_bare && self.url.as_ref().is_some_and(|url| !preset.is_key_for(url))
    }

    fn server(&self) -> Result<Preset, BuildError> {
        match (self.preset, self.protocol) {
            (Some(preset), Some(protocol)) if preset.protocol() != protocol => {
                Err(BuildError::invalid(
                    "`protocol`",
                    format!(
                        "the preset `{}` speaks another; give only one of the two",
                        preset.name()
                    ),
                ))
            }
            (Some(preset), _) => Ok(preset),
            (None, Some(protocol)) => Ok(protocol.into()),
            (None, None) => Err(BuildError::invalid(
                "server",
                "give a `preset`, or a `protocol` (such as chat, responses, anthropic or ollama) and a `url`",
            )),
        }
    }

    fn key(&self, preset: &Preset, variables: Variables<'_>) -> Result<Option<Secret>, BuildError> {
        if self.pasted_key.is_some() {
            let fix = "keep it out of the file: put it in an environment variable, and name that in `key_env`";
            return Err(BuildError::invalid("key", fix));
        }
        if self.cloud_credentials && (self.key_env.is_some() || self.keyless) {
            return Err(BuildError::invalid(
                "`cloud_credentials`",
                "it contradicts `key_env` and `keyless`; keep one of them",
            ));
        }
        match (&self.key_env, self.keyless) {
            (Some(_), true) => Err(BuildError::invalid(
                "`keyless`",
                "it contradicts `key_env`; remove one of the two",
            )),
            (Some(name), false) => {
                let key = look_up("`key_env`", name, variables)?;
                key.map(Some).ok_or_else(|| BuildError::MissingKey {
                    variable: redacted(name),
                })
            }
            (None, true) => Ok(None),
            (None, false) if self.is_third_party(preset) => Ok(None),
            (None, false) => Ok(variables(preset.key_variable())),
        }
    }
}

/// The value of the variable `name`, unless it is unset or blank.
fn look_up(
    setting: &str,
    name: &str,
    variables: Variables<'_>,
) -> Result<Option<Secret>, BuildError> {
    let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
        && name
            .chars()
            .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    if !is_name {
        let reason = format!(
            "it must name an environment variable, matching ^[A-Z_][A-Z0-9_]*$, and these {} characters do not; if \
             they are the secret itself, move it into a variable",
            name.chars().count()
        );
        return Err(BuildError::invalid(setting, reason));
    }
    Ok(variables(name).filter(|value| !value.expose().trim().is_empty()))
}

/// Redacts a variable's name for a message, because a key of capitals and digits is a valid name too.
fn redacted(variable: &str) -> String {
    Redactor::new().redact(variable).into_owned()
}

fn duration(setting: &str, seconds: Option<f64>) -> Result<Option<Duration>, BuildError> {
    let read = |seconds| {
        Duration::try_from_secs_f64(seconds)
            .ok()
            .filter(|time| !time.is_zero())
    };
    let invalid =
        || BuildError::invalid(format!("`{setting}`"), "it must be a finite number above 0");
    seconds
        .map(|seconds| read(seconds).ok_or_else(invalid))
        .transpose()
}
