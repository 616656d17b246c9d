//! The calls on tokens, the audit log and backups.

use rankwise_proto::v1::archive_client::ArchiveClient;
use rankwise_proto::v1::tokens_client::TokensClient;
use rankwise_proto::v1::{self, ListRequest};

use crate::client::rpc;
use crate::{Client, Error};

impl Client {
    /// Makes a token. Its secret cannot be read again.
    pub async fn create_token(
        &self,
        request: v1::CreateTokenRequest,
    ) -> Result<v1::NewToken, Error> {
        self.write(request, rpc!(TokensClient::create_token)).await
    }

    /// The tokens that are not revoked, in name order.
    pub async fn list_tokens(&self) -> Result<Vec<v1::Token>, Error> {
        self.read(v1::ListTokensRequest {}, rpc!(TokensClient::list_tokens))
            .await
            .map(|list| list.tokens)
    }

    /// Sets when a token stops working.
    pub async fn expire_token(&self, request: v1::ExpireTokenRequest) -> Result<v1::Token, Error> {
        self.write(request, rpc!(TokensClient::expire_token)).await
    }

    /// Ends a token for good.
    pub async fn revoke_token(&self, name: &str) -> Result<v1::Token, Error> {
        self.write(v1::RevokeTokenRequest { name: name.into() }, rpc!(TokensClient::revoke_token))
            .await
    }

    /// Whom the daemon takes this client for.
    pub async fn who_am_i(&self) -> Result<v1::Identity, Error> {
        self.read(v1::WhoAmIRequest {}, rpc!(TokensClient::who_am_i)).await
    }

    /// A page of the writes that match, from the newest down.
    pub async fn audit_log(&self, request: v1::AuditRequest) -> Result<v1::AuditLog, Error> {
        self.read(request, rpc!(ArchiveClient::get_audit_log)).await
    }

    /// A page of the writes with their content, from the oldest up.
    pub async fn backup(&self, request: ListRequest) -> Result<v1::BackupPage, Error> {
        self.read(request, rpc!(ArchiveClient::backup)).await
    }

    /// Stores a page of a backup. Versions that are there already are passed over, so it is safe to
    /// send again.
    pub async fn restore(&self, request: v1::RestoreRequest) -> Result<v1::Restored, Error> {
        self.read(request, rpc!(ArchiveClient::restore)).await
    }
}
