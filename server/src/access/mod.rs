//! Who is calling, and what they may do.

mod admin_token;
mod caller;
mod munge;
mod rates;
mod tokens;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::ensure;
use axum::http::{HeaderMap, header};
pub(crate) use caller::{Admin, Caller, Origin, Role};
use rankwise_api::names::user_of;
use rankwise_proto::{Access, KEY_HEADER, LOGIN_HEADER, USER_HEADER};
pub(crate) use rates::Turn;
use subtle::ConstantTimeEq;
pub(crate) use tokens::{Digest, SECRET_PREFIX, Tokens, digest, new_secret};

use crate::error::{Kind, Result};
use crate::options::{AccessOptions, Anonymous};

/// A shorter key could be guessed.
const MIN_KEY_LENGTH: usize = 16;

/// What a request shows of its caller.
pub(crate) enum Proof<'a> {
    None,
    /// A token's secret.
    Token(&'a str),
    /// The user of a MUNGE credential that has been checked.
    User(String),
}

pub(crate) struct Policy {
    admin_token: Digest,
    anonymous: Access,
    munge: Option<munge::Munge>,
    rates: rates::Rates,
    pub(crate) quota: u64,
    pub(crate) total_quota: u64,
    pub(crate) name_quota: u32,
    pub(crate) user_time_limit: Duration,
}

impl Policy {
    /// The listening address decides, and not the caller's, as a proxy on this host makes every
    /// caller look local.
    pub(crate) fn new(options: &AccessOptions, address: SocketAddr) -> anyhow::Result<Self> {
        let is_local = address.ip().to_canonical().is_loopback();
        let anonymous = match options.anonymous.unwrap_or(if is_local {
            Anonymous::Place
        } else {
            Anonymous::None
        }) {
            Anonymous::None => Access::Probe,
            Anonymous::Read => Access::Read,
            Anonymous::Place => Access::Work,
        };
        ensure!(
            is_local || anonymous < Access::Work,
            "--anonymous place is only for a loopback address; give jobs a job token"
        );
        if !is_local && options.tls_cert.is_none() {
            tracing::warn!(
                "tokens will cross the network in the clear; give --tls-cert and --tls-key"
            );
        }
        Ok(Self {
            admin_token: digest(&admin_token::load(options.admin_token_file.as_deref())?),
            anonymous,
            munge: options.munge_socket.clone().map(munge::Munge::new),
            rates: rates::Rates::new(options.rate),
            quota: options.quota.0,
            total_quota: options.total_quota.0,
            name_quota: options.name_quota,
            user_time_limit: options.user_time_limit,
        })
    }

    /// From the `Authorization` header. A MUNGE credential is used up by this.
    pub(crate) async fn proof<'a>(&self, headers: &'a HeaderMap) -> Result<Proof<'a>> {
        let Some(value) = headers.get(header::AUTHORIZATION) else { return Ok(Proof::None) };
        let (scheme, secret) =
            value.to_str().ok().and_then(|text| text.split_once(' ')).unwrap_or_default();
        if scheme.eq_ignore_ascii_case("bearer") {
            return Ok(Proof::Token(secret.trim()));
        }
        let cause = match (scheme.eq_ignore_ascii_case(rankwise_munge::SCHEME), &self.munge) {
            (true, Some(munge)) => return munge.user_of(secret.trim()).await.map(Proof::User),
            (true, None) => "this daemon has no --munge-socket, so it takes only tokens",
            (false, _) => "send the token as \"Authorization: Bearer TOKEN\"",
        };
        Err(Kind::Unauthenticated.because(cause))
    }

    /// A token that is not valid is refused even where none is needed, so that its holder finds
    /// out.
    pub(crate) fn identify(
        &self,
        proof: Proof,
        headers: &HeaderMap,
        tokens: &Tokens,
        origin: Origin,
    ) -> Result<Caller> {
        let user_in = |name: &str| {
            let text = headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
            let checked = text.map(|text| user_of(&text)).transpose();
            checked.map_err(|error| Kind::Invalid.because(format!("the {name} header: {error}")))
        };
        let mut caller = match proof {
            Proof::User(user) => Caller::proved(user, origin),
            Proof::None => {
                Caller { user: user_in(LOGIN_HEADER)?, ..Caller::anonymous(self.anonymous, origin) }
            }
            Proof::Token(secret) if digest(secret).ct_eq(&self.admin_token).into() => {
                Caller::with(Role::Admin, "admin", origin)
            }
            Proof::Token(secret) => {
                let digest = digest(secret);
                let (name, record) = tokens.holder(&digest)?;
                // A role from a later release gets the least.
                let mut caller =
                    Caller::with(Role::named(&record.role).unwrap_or(Role::Reader), &name, origin);
                caller.user = if record.shared {
                    user_in(LOGIN_HEADER)?
                } else {
                    Some(record.user).filter(|user| !user.is_empty())
                };
                let key = headers
                    .get(KEY_HEADER)
                    .and_then(|key| key.to_str().ok())
                    .filter(|key| key.len() >= MIN_KEY_LENGTH);
                if record.shared {
                    caller.key_hash = key.map(|key| hex::encode(self::digest(key)));
                }
                Caller { is_shared: record.shared, digest: Some(digest), ..caller }
            }
        };
        match user_in(USER_HEADER)? {
            Some(user) if caller.role >= Some(Role::Scheduler) => caller.user = Some(user),
            Some(user) if caller.user.as_ref() != Some(&user) => {
                return Err(caller.refusal(&format!("acting for {user}"), "scheduler"));
            }
            _ => {}
        }
        Ok(caller)
    }

    /// Lets a call in. Work for a user counts against that user's rate, and holds a turn while it
    /// lasts.
    pub(crate) fn admit(&self, caller: &Caller, access: Access) -> Result<Option<Turn>> {
        caller.require(access)?;
        let user = match caller.role {
            _ if access <= Access::Read => None,
            Some(Role::User) => caller.user.as_deref().or(Some(&caller.token)),
            Some(Role::Scheduler) => caller.user.as_deref(),
            _ => None,
        };
        user.map(|user| self.rates.admit(user, caller.is_shared.then_some(&caller.token)))
            .transpose()
    }
}
