use crate::model::BuildError;

/// Why engines could not be built, or one could not be found. No variant holds a key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// A declared engine cannot work.
    #[error("engine `{engine}`: {cause}")]
    #[non_exhaustive]
    Engine {
        /// Its name.
        engine: String,
        /// What is wrong, and the fix.
        cause: BuildError,
    },
    /// No engine has this name.
    #[error("there is no engine `{name}`; the engines are: {}", known.join(", "))]
    #[non_exhaustive]
    UnknownEngine {
        /// The name given.
        name: String,
        /// The names that there are.
        known: Vec<String>,
    },
    /// Nothing was declared.
    #[error("no engine is declared: add one under `engines`")]
    NoEngines,
    /// The default was asked for, and there is none.
    #[error(
        "there is no default engine: set `default` to the name of one that is not a test double"
    )]
    NoDefault,
    /// The default engine, or one that it falls back to, gives scripted or recorded answers.
    #[error(
        "the default engine `{engine}` answers from a test double: ask for it by name, and make a real one the default"
    )]
    #[non_exhaustive]
    DefaultIsTestDouble {
        /// Its name.
        engine: String,
    },
}
