//! Who is calling, and what they may do.

mod admin_token;
mod caller;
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

pub(crate) struct Policy {
    admin_token: Digest,
    anonymous: Access,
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
            rates: rates::Rates::new(options.rate),
            quota: options.quota.0,
            total_quota: options.total_quota.0,
            name_quota: options.name_quota,
            user_time_limit: options.user_time_limit,
        })
    }

    /// The secret in an `Authorization` header.
    pub(crate) fn bearer(headers: &HeaderMap) -> Result<Option<&str>> {
        let Some(value) = headers.get(header::AUTHORIZATION) else { return Ok(None) };
        match value.to_str().ok().and_then(|text| text.split_once(' ')) {
            Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => {
                Ok(Some(secret.trim()))
            }
            _ => {
                Err(Kind::Unauthenticated
                    .because("send the token as \"Authorization: Bearer TOKEN\""))
            }
        }
    }

    /// A token that is not valid is refused even where none is needed, so that its holder finds
    /// out.
    pub(crate) fn identify(
        &self,
        secret: Option<&str>,
        headers: &HeaderMap,
        tokens: &Tokens,
        origin: Origin,
    ) -> Result<Caller> {
        let user_in = |name: &str| {
            let text = headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
            let checked = text.map(|text| user_of(&text)).transpose();
            checked.map_err(|error| Kind::Invalid.because(format!("the {name} header: {error}")))
        };
        let mut caller = match secret.map(digest) {
            None => {
                Caller { user: user_in(LOGIN_HEADER)?, ..Caller::anonymous(self.anonymous, origin) }
            }
            Some(digest) if digest.ct_eq(&self.admin_token).into() => {
                Caller::with(Role::Admin, "admin", origin)
            }
            Some(digest) => {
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
