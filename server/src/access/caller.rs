//! A request's caller. Only [`super::Policy`] makes one, and an operation that depends on its
//! caller takes one.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::http::Extensions;
use rankwise_api::names::{OWNER_SIGN, owned_name, user_of};
use rankwise_proto::{Access, KEY_HEADER};

use super::{Digest, Tokens};
use crate::error::{Error, Kind, Result};
use crate::store::Author;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Reader,
    User,
    Scheduler,
    Admin,
}

impl Role {
    pub(crate) const NAMES: [(&str, Self); 4] = [
        ("reader", Self::Reader),
        ("user", Self::User),
        ("scheduler", Self::Scheduler),
        ("admin", Self::Admin),
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|&(_, role)| role)
    }

    pub(crate) fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

/// Where a request came from, and its id in the log.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub(crate) peer: Option<SocketAddr>,
    pub(crate) id: RequestId,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestId(u64);

impl fmt::Display for RequestId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

impl Origin {
    /// Ids count up from a random start, so those of different daemons do not meet.
    pub(crate) fn new(peer: Option<SocketAddr>) -> Self {
        static NEXT: std::sync::LazyLock<AtomicU64> = std::sync::LazyLock::new(|| {
            getrandom::u64().expect("the system has random bytes").into()
        });
        Self { peer, id: RequestId(NEXT.fetch_add(1, Ordering::Relaxed)) }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Caller {
    /// `None` with no token.
    pub(super) role: Option<Role>,
    pub(super) may: Access,
    /// The token's name.
    pub(super) token: String,
    /// Of a stored token.
    pub(super) digest: Option<Digest>,
    pub(super) user: Option<String>,
    /// With a job token, `user` is only a claim.
    pub(super) is_shared: bool,
    /// MUNGE proves `user`.
    pub(super) is_proved: bool,
    pub(super) key_hash: Option<String>,
    pub(super) origin: Origin,
}

/// The proof that a caller is an admin, which every write takes but those of a user's profiles and steps.
pub(crate) struct Admin(Arc<Caller>);

impl Admin {
    pub(crate) fn of(caller: Arc<Caller>) -> Result<Self> {
        caller.require(Access::Admin).map(|()| Self(caller))
    }

    pub(crate) fn author(&self) -> Author {
        self.0.author()
    }
}

impl Caller {
    pub(super) fn anonymous(may: Access, origin: Origin) -> Self {
        Self {
            role: None,
            may,
            token: String::new(),
            digest: None,
            user: None,
            is_shared: false,
            is_proved: false,
            key_hash: None,
            origin,
        }
    }

    pub(super) fn with(role: Role, token: &str, origin: Origin) -> Self {
        let may = match role {
            Role::Reader => Access::Read,
            Role::User | Role::Scheduler => Access::Keep,
            Role::Admin => Access::Admin,
        };
        Self { role: Some(role), token: token.into(), ..Self::anonymous(may, origin) }
    }

    /// Anyone who is root on some node can prove to be root, so no user gets more than this role.
    pub(super) fn proved(user: String, origin: Origin) -> Self {
        Self { user: Some(user), is_proved: true, ..Self::with(Role::User, "munge", origin) }
    }

    /// The one user whose profiles and placements the caller may see, beside the site's profiles.
    /// `None` if it may see those of all.
    pub(crate) fn sees_only(&self) -> Option<&str> {
        self.user().filter(|_| self.is_proved)
    }

    /// The one user whose job steps the caller may see. `None` if it may see those of all.
    pub(crate) fn sees_steps_of(&self) -> Option<&str> {
        (self.role == Some(Role::User)).then(|| self.name())
    }

    /// The owner of a step that the caller tells of. A scheduler or an admin may name any.
    pub(crate) fn owner_of_step(&self, named: &str) -> Result<String> {
        let may_name = self.user.is_none() && self.role >= Some(Role::Scheduler);
        Ok(if may_name && !named.is_empty() { user_of(named)? } else { self.name().into() })
    }

    pub(crate) fn may_read_profile(&self, name: &str) -> bool {
        let owner = name.split_once(OWNER_SIGN).map(|(owner, _)| owner);
        self.sees_only().zip(owner).is_none_or(|(user, owner)| user == owner)
    }

    /// For `--examples`, which only whoever starts the daemon can ask for.
    pub(crate) fn examples() -> Arc<Self> {
        Arc::new(Self::with(Role::Admin, "examples", Origin::new(None)))
    }

    /// For the deletion of profiles that have grown too old.
    pub(crate) fn expiry() -> Arc<Self> {
        Arc::new(Self::with(Role::Admin, "expiry", Origin::new(None)))
    }

    /// The caller that the gate found behind a request.
    pub(crate) fn of(extensions: &Extensions) -> Result<Arc<Self>> {
        extensions
            .get()
            .cloned()
            .ok_or_else(|| Error::internal("a request got past the gate with no caller"))
    }

    pub(crate) fn role(&self) -> Option<Role> {
        self.role
    }

    pub(crate) fn origin(&self) -> Origin {
        self.origin
    }

    pub(crate) fn token(&self) -> &str {
        &self.token
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub(crate) fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// The user, or else the token.
    pub(crate) fn name(&self) -> &str {
        self.user().or(self.role.map(|_| self.token())).unwrap_or("anonymous")
    }

    /// Whom the daemon's capacity is shared among: a user, or else a token on one host.
    pub(crate) fn account(&self) -> String {
        match (&self.user, self.origin.peer) {
            (Some(user), _) => user.clone(),
            (None, Some(peer)) => format!("{} {}", self.token, peer.ip()),
            (None, None) => format!("{} ", self.token),
        }
    }

    pub(crate) fn require(&self, access: Access) -> Result<()> {
        if access <= self.may { Ok(()) } else { Err(self.refusal("this call", access.role())) }
    }

    /// For a call that outlasts the check of its token.
    pub(crate) fn check_again(&self, tokens: &Tokens) -> Result<()> {
        self.digest.map_or(Ok(()), |digest| tokens.holder(&digest).map(drop))
    }

    pub(crate) fn refusal(&self, what: &str, least: &str) -> Error {
        match self.role {
            None => Kind::Unauthenticated.because(format!(
                "{what} needs a token with the role {least}, sent as \"Authorization: Bearer \
                 TOKEN\""
            )),
            Some(_) if self.is_proved => Kind::Forbidden.because(format!(
                "{what} needs a token with the role {least}; MUNGE gives only the role user, even \
                 to root"
            )),
            Some(role) => Kind::Forbidden.because(format!(
                "{what} needs the role {least}, and the token \"{}\" has the role {}",
                self.token,
                role.name()
            )),
        }
    }

    fn author(&self) -> Author {
        Author {
            name: self.name().into(),
            token: self.token.clone(),
            peer: self
                .origin
                .peer
                .map(|peer| peer.ip().to_canonical().to_string())
                .unwrap_or_default(),
            request_id: self.origin.id.to_string(),
            key_hash: self.key_hash.clone().unwrap_or_default(),
            token_digest: self.digest,
        }
    }

    /// The stored name of a profile that the caller wants to write, if they may.
    pub(crate) fn writes_profile(&self, name: &str, tokens: &Tokens) -> Result<(String, Author)> {
        self.require(Access::Keep)?;
        let (owner, plain) = owned_name(name)?;
        let stored = match owner.or(self.user()).filter(|owner| !owner.is_empty()) {
            None if self.may == Access::Admin => plain.into(),
            None => {
                return Err(self.refusal(
                    &format!("writing the site's profile, and not USER{OWNER_SIGN}{plain},"),
                    "admin",
                ));
            }
            Some(owner) if Some(owner) == self.user() || self.role >= Some(Role::Scheduler) => {
                format!("{owner}{OWNER_SIGN}{plain}")
            }
            Some(owner) => {
                return Err(self.refusal(&format!("writing a profile of {owner}"), "scheduler"));
            }
        };
        if let Some(user) = self.user().filter(|user| self.is_shared && tokens.has_user(user)) {
            return Err(Kind::Forbidden.because(format!(
                "{user} has a token of their own, so the job token cannot write for them"
            )));
        }
        if self.is_shared && self.key_hash.is_none() {
            let cause = format!(
                "a write with a job token needs a secret of the user's own in the {KEY_HEADER} \
                 header"
            );
            return Err(Kind::Forbidden
                .because(format!("{cause}, of {} characters or more", super::MIN_KEY_LENGTH)));
        }
        Ok((stored, self.author()))
    }
}
