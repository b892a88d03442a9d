//! Clouds that serve other makers' models, at addresses and prices that depend on a region.

#[cfg(feature = "aws-credentials")]
mod aws;
#[cfg(any(feature = "aws-credentials", feature = "google-credentials"))]
mod chain;
#[cfg(feature = "google-credentials")]
mod google;

#[cfg(feature = "aws-credentials")]
pub use aws::AwsCredentials;
#[cfg(feature = "google-credentials")]
pub use google::GoogleCredentials;
use url::Url;

use super::BuildError;
use super::name::Name;

/// What newer models cost outside a cloud's global endpoint, over their maker's price.
const REGIONAL_MARKUP: f64 = 1.1;
const GLOBAL: &str = "global";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Cloud {
    Vertex,
    Bedrock,
}

/// Where in a cloud requests go.
#[derive(Debug, Clone, Default)]
pub(super) struct Location {
    pub project: Option<String>,
    pub region: Option<String>,
}

impl Location {
    pub fn region(&self) -> &str {
        self.region.as_deref().unwrap_or(GLOBAL)
    }
}

impl Cloud {
    /// Fills in what `location` lacks from the variables that the cloud's SDKs read.
    pub(super) fn fill_location(
        self,
        location: &mut Location,
        variable: impl Fn(&str) -> Option<String>,
    ) {
        let first = |names: &[&str]| {
            names
                .iter()
                .filter_map(|name| variable(name))
                .find(|value| !value.trim().is_empty())
        };
        let (projects, regions): (&[_], &[_]) = match self {
            Self::Vertex => (
                &["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"],
                &["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"],
            ),
            Self::Bedrock => (&[], &["AWS_REGION", "AWS_DEFAULT_REGION"]),
        };
        location.project = location.project.take().or_else(|| first(projects));
        location.region = location.region.take().or_else(|| first(regions));
    }

    /// Refuses a location that is incomplete, or that could turn the address into somebody else's.
    pub(super) fn check(self, location: &Location, needs_region: bool) -> Result<(), BuildError> {
        let is_word = |text: &str| {
            !text.is_empty()
                && text
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        match (self, &location.project, &location.region) {
            (_, _, Some(region))
                if !is_word(region) || (self == Self::Bedrock && !is_aws_region(region)) =>
            {
                Err(BuildError::invalid(
                    "region",
                    "write it like `us-east-1` for AWS, or `us-east5` for Google",
                ))
            }
            (Self::Vertex, None, _) => Err(BuildError::invalid(
                "project",
                "give a `project`, or set GOOGLE_CLOUD_PROJECT",
            )),
            (Self::Bedrock, _, None) if needs_region => Err(BuildError::invalid(
                "region",
                "give a `region`, or set AWS_REGION",
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn base_url(self, region: &str) -> String {
        match (self, region) {
            (Self::Vertex, GLOBAL) => "https://aiplatform.googleapis.com".into(),
            (Self::Vertex, "us" | "eu") => {
                format!("https://aiplatform.{region}.rep.googleapis.com")
            }
            (Self::Vertex, _) => format!("https://{region}-aiplatform.googleapis.com"),
            (Self::Bedrock, _) => format!("https://bedrock-runtime.{region}.amazonaws.com"),
        }
    }

    /// Whether `url` is Bedrock's own address in some region. Vertex needs no such test, as it is only used by preset.
    pub(super) fn is_at(self, url: &str) -> bool {
        let Ok(url) = Url::parse(url) else {
            return false;
        };
        let region = url.domain().and_then(|domain| domain.split('.').nth(1));
        region.is_some_and(|region| {
            is_aws_region(region) && self.base_url(region) == url.origin().ascii_serialization()
        })
    }

    /// What the table's price of `model` is multiplied by in `region`, if that is known.
    pub(super) fn markup(self, region: &str, model: &str) -> Option<f64> {
        let name = Name::new(model);
        let is_global = match self {
            Self::Vertex => region == GLOBAL,
            Self::Bedrock => model.contains("global."),
        };
        if region.starts_with("us-gov") {
            None
        } else if self == Self::Bedrock && !name.is_claude() {
            // Amazon's own models have a price for each region, and the table has those of the United States.
            (name.has("nova") && (model.starts_with("us.") || region.starts_with("us-")))
                .then_some(1.0)
        } else if !is_global && (name.is_claude() || name.version("gemini") >= Some((3, 0))) {
            Some(REGIONAL_MARKUP)
        } else {
            Some(1.0)
        }
    }
}

/// Other names under `amazonaws.com`, such as `s3-us-west-2`, lead to anybody's servers.
fn is_aws_region(region: &str) -> bool {
    region.rsplit_once('-').is_some_and(|(area, number)| {
        number.parse::<u8>().is_ok()
            && area.contains('-')
            && area
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte == b'-')
    })
}
