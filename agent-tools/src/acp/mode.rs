//! How much the user is asked.

use agent_client_protocol::v1::schema::{SessionMode, SessionModeId, SessionModeState};

use super::error::{Result, invalid};

/// What becomes of the calls that wait for approval. The user can change it at any time.
///
/// No mode outweighs a denial, and none widens the jail or the sandbox.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Each is put to the user.
    #[default]
    Ask,
    /// The file tools' changes are approved, unless an `ask` rule names the file or a policy beside the
    /// [rules](super::Session::with_permissions) asks. The rest are put to the user.
    AcceptEdits,
    /// Each is approved.
    AllowAll,
    /// Each is put to the user, and every tool that does not only read is denied.
    ReadOnly,
}

const ALL: [Mode; 4] = [Mode::Ask, Mode::AcceptEdits, Mode::AllowAll, Mode::ReadOnly];

impl Mode {
    pub(super) fn parse(id: &SessionModeId) -> Result<Self> {
        let mode = ALL.into_iter().find(|mode| mode.id() == &*id.0);
        let known = || ALL.map(Self::id).join(", ");
        mode.ok_or_else(|| invalid(format!("there is no such mode; the modes are {}", known())))
    }

    pub(super) fn id(self) -> &'static str {
        match self {
            Self::Ask => "ask",
            Self::AcceptEdits => "accept_edits",
            Self::AllowAll => "allow_all",
            Self::ReadOnly => "read_only",
        }
    }

    /// All the modes, with this as the current one.
    pub(super) fn mode_state(self) -> SessionModeState {
        SessionModeState::new(self.id(), ALL.map(Self::described).into())
    }

    fn described(self) -> SessionMode {
        let (name, description) = match self {
            Self::Ask => ("Ask", "Asks before each call that needs approval"),
            Self::AcceptEdits => (
                "Accept edits",
                "Changes files unasked, and asks about the rest",
            ),
            Self::AllowAll => (
                "Allow all",
                "Approves every call. The sandbox still applies",
            ),
            Self::ReadOnly => ("Read only", "Reads and plans, and changes nothing"),
        };
        SessionMode::new(self.id(), name).description(description)
    }
}
