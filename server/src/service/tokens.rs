//! The operations on tokens. Each is a document, so replicas, the audit log and backups treat it
//! like any other.

use prost::Message;
use rankwise_api::names::{plain_name, user_of};
use rankwise_api::precondition::{Precondition, Tags};
use rankwise_api::quoted;
use rankwise_proto::v1;

use super::Service;
use crate::access::{Admin, Caller, Role, SECRET_PREFIX, digest, new_secret};
use crate::catalog::unknown;
use crate::error::{Kind, Result};
use crate::store::{Content, TOKEN_KIND, Write};
use crate::time;

pub(super) const TOKEN_ENCODING: &str = "rankwise.v1.TokenRecord";
const MAX_LIFE_SECONDS: f64 = 100.0 * 365.25 * 86_400.0;

impl Service {
    pub(crate) async fn create_token(
        &self,
        admin: &Admin,
        request: v1::CreateTokenRequest,
    ) -> Result<v1::NewToken> {
        let v1::CreateTokenRequest { name, role, user, shared, lifetime_seconds } = request;
        if ["admin", "anonymous", "examples"].contains(&token_name(&name)?) {
            return Err(Kind::Invalid
                .because(format!("the audit log uses \"{name}\" itself; choose another name")));
        }
        let roles = Role::NAMES.map(|(name, _)| name).join(", ");
        let unknown = || {
            Kind::Invalid
                .because(format!("the role is {}; it must be one of: {roles}", quoted(&role)))
        };
        let role = Role::named(&role).ok_or_else(unknown)?;
        let user = match (role, user.as_str(), shared) {
            (Role::User, "", false) => name.clone(),
            (Role::User, user, false) => user_of(user)?,
            (Role::User, "", true) | (_, "", false) => String::new(),
            (Role::User, ..) => {
                return Err(Kind::Invalid.because("a shared token is every user's; give no `user`"));
            }
            _ => {
                return Err(Kind::Invalid.because("`user` and `shared` are only for the role user"));
            }
        };
        let secret = new_secret();
        let expires_ms = lifetime_seconds.map(after).transpose()?;
        let record = v1::TokenRecord {
            sha256: digest(&secret).into(),
            role: role.name().into(),
            user,
            shared,
            expires_ms,
        };
        let is_new = Precondition { if_match: None, if_none_match: Some(Tags::Any) };
        let version =
            self.write_token(admin, &name, Some(&record), &is_new).await.map_err(|error| {
                match error.kind() {
                    Kind::Stale => Kind::Exists
                        .because(format!("a token is named \"{name}\" already; revoke it first")),
                    _ => error,
                }
            })?;
        Ok(v1::NewToken { token: Some(describe(version, record)), secret })
    }

    pub(crate) async fn list_tokens(
        &self,
        _: &Admin,
        _: v1::ListTokensRequest,
    ) -> Result<v1::TokenList> {
        let described = |head: v1::Version| {
            self.tokens().named(&head.name).map(|(_, record)| describe(head, record))
        };
        Ok(v1::TokenList {
            tokens: self.catalog.heads(TOKEN_KIND, "").into_iter().filter_map(described).collect(),
        })
    }

    pub(crate) async fn expire_token(
        &self,
        admin: &Admin,
        request: v1::ExpireTokenRequest,
    ) -> Result<v1::Token> {
        let (version, record) = self.token(&request.name).await?;
        let record = v1::TokenRecord { expires_ms: Some(after(request.after_seconds)?), ..record };
        // A revocation that comes between must not be undone.
        let unchanged =
            Precondition { if_match: Some(Tags::Versions(vec![version])), if_none_match: None };
        Ok(describe(
            self.write_token(admin, &request.name, Some(&record), &unchanged).await?,
            record,
        ))
    }

    pub(crate) async fn revoke_token(
        &self,
        admin: &Admin,
        request: v1::RevokeTokenRequest,
    ) -> Result<v1::Token> {
        let (_, record) = self.token(&request.name).await?;
        Ok(describe(
            self.write_token(admin, &request.name, None, &Precondition::default()).await?,
            record,
        ))
    }

    pub(crate) async fn who_am_i(
        &self,
        caller: &Caller,
        _: v1::WhoAmIRequest,
    ) -> Result<v1::Identity> {
        let role = caller.role().map_or("anonymous", Role::name).into();
        Ok(v1::Identity {
            token: caller.token().into(),
            role,
            user: caller.user().unwrap_or_default().into(),
            shared: caller.is_shared(),
        })
    }

    async fn token(&self, name: &str) -> Result<(u32, v1::TokenRecord)> {
        token_name(name)?;
        self.catalog.refresh().await?;
        self.tokens().named(name).ok_or_else(|| unknown(TOKEN_KIND, name))
    }

    async fn write_token(
        &self,
        admin: &Admin,
        name: &str,
        record: Option<&v1::TokenRecord>,
        precondition: &Precondition,
    ) -> Result<v1::Version> {
        let content = record.map(|record| Content {
            encoding: TOKEN_ENCODING.into(),
            bytes: record.encode_to_vec(),
        });
        let summary = record.map(one_line).unwrap_or_default();
        let author = &admin.author();
        let write =
            Write { kind: TOKEN_KIND, name, author, summary, content, precondition, quotas: None };
        self.catalog.append(write, TOKEN_KIND).await
    }
}

/// An error would repeat a secret that is given in a name's place.
pub(super) fn token_name(text: &str) -> Result<&str> {
    if text.contains(SECRET_PREFIX) && text.len() > 64 {
        return Err(Kind::Invalid.because("that looks like a token's secret; give its name"));
    }
    Ok(plain_name(text, TOKEN_KIND)?)
}

fn after(seconds: f64) -> Result<i64> {
    match (0.0..=MAX_LIFE_SECONDS).contains(&seconds) {
        true => Ok(time::now_ms() + (1000.0 * seconds) as i64),
        false => Err(Kind::Invalid.because(format!(
            "the token's time is {seconds:?} seconds; it must be from 0 to a century"
        ))),
    }
}

fn one_line(record: &v1::TokenRecord) -> String {
    let holder = if record.shared { ", shared".into() } else { format!(" {}", record.user) };
    let end =
        record.expires_ms.map(|end| format!(", until {}", time::to_text(end))).unwrap_or_default();
    format!("{}{}{end}", record.role, holder.trim_end())
}

fn describe(version: v1::Version, record: v1::TokenRecord) -> v1::Token {
    v1::Token {
        name: version.name,
        role: record.role,
        user: record.user,
        shared: record.shared,
        expires: record.expires_ms.map(time::to_text).unwrap_or_default(),
        expired: version.deleted || record.expires_ms.is_some_and(|end| end <= time::now_ms()),
        written: version.created,
        author: version.author,
    }
}
