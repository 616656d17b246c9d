use rankwise_proto::v1;
use rankwise_proto::v1::archive_server::Archive;
use rankwise_proto::v1::tokens_server::Tokens;
use tonic::Request;

use super::{Grpc, Reply, admin, caller, reply};

#[tonic::async_trait]
impl Tokens for Grpc {
    async fn create_token(&self, request: Request<v1::CreateTokenRequest>) -> Reply<v1::NewToken> {
        reply(self.0.create_token(&admin(&request)?, request.into_inner()).await)
    }

    async fn list_tokens(&self, request: Request<v1::ListTokensRequest>) -> Reply<v1::TokenList> {
        reply(self.0.list_tokens(&admin(&request)?, request.into_inner()).await)
    }

    async fn expire_token(&self, request: Request<v1::ExpireTokenRequest>) -> Reply<v1::Token> {
        reply(self.0.expire_token(&admin(&request)?, request.into_inner()).await)
    }

    async fn revoke_token(&self, request: Request<v1::RevokeTokenRequest>) -> Reply<v1::Token> {
        reply(self.0.revoke_token(&admin(&request)?, request.into_inner()).await)
    }

    async fn who_am_i(&self, request: Request<v1::WhoAmIRequest>) -> Reply<v1::Identity> {
        reply(self.0.who_am_i(&*caller(&request)?, request.into_inner()).await)
    }
}

#[tonic::async_trait]
impl Archive for Grpc {
    async fn get_audit_log(&self, request: Request<v1::AuditRequest>) -> Reply<v1::AuditLog> {
        reply(self.0.audit_log(&admin(&request)?, request.into_inner()).await)
    }

    async fn backup(&self, request: Request<v1::ListRequest>) -> Reply<v1::BackupPage> {
        reply(self.0.backup(&admin(&request)?, request.into_inner()).await)
    }

    async fn restore(&self, request: Request<v1::RestoreRequest>) -> Reply<v1::Restored> {
        reply(self.0.restore(&admin(&request)?, request.into_inner()).await)
    }
}
