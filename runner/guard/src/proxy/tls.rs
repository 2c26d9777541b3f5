//! Both sides of a decrypted connection: certificates for the sandbox, and the check of the server's.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result};
use hole_compiler::delivery::AUTHORITY;
use hole_compiler::value::HostName;
use rcgen::{CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, ServerConfig, SignatureScheme,
};

pub const HTTP1: &[u8] = b"http/1.1";
pub const HTTP2: &[u8] = b"h2";
const PUBLIC_AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";
const MOST_CERTIFICATES: usize = 1024;

/// The same that rcgen uses.
#[expect(deprecated, reason = "it has no post-quantum key exchange, but the other provider takes minutes to build")]
fn ring() -> Arc<CryptoProvider> {
    use rustls::crypto::ring::{default_provider, kx_group};
    // The first is what clients offer unasked. Preferring another costs each connection a second hello.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(CryptoProvider { kx_groups, ..default_provider() })
}

/// Nothing is parsed before a connection needs it, so that a start does not wait.
pub struct Tls {
    authority_key: Option<String>,
    /// `container.caCertificates`
    certificates: String,
    servers: Mutex<HashMap<HostName, Arc<ServerConfig>>>,
    clients: OnceLock<Option<[Arc<ClientConfig>; 2]>>,
}

impl Tls {
    pub fn new(authority_key: Option<String>, certificates: String) -> Self {
        Self { authority_key, certificates, servers: Mutex::default(), clients: OnceLock::new() }
    }

    pub fn server(&self, name: &HostName) -> Result<Arc<ServerConfig>> {
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(server) = servers.get(name) {
            return Ok(server.clone());
        } else if servers.len() >= MOST_CERTIFICATES {
            servers.clear();
        }
        let server = Arc::new(self.certify(name)?);
        servers.insert(name.clone(), server.clone());
        Ok(server)
    }

    fn certify(&self, name: &HostName) -> Result<ServerConfig> {
        let named = |hosts: Vec<String>, part, text: &str| {
            let mut parameters = CertificateParams::new(hosts)?;
            parameters.distinguished_name = DistinguishedName::new();
            parameters.distinguished_name.push(part, text);
            anyhow::Ok(parameters)
        };
        let authority_key = KeyPair::from_pem(self.authority_key.as_ref().context("there is no authority")?)?;
        let authority = Issuer::new(named(Vec::new(), DnType::OrganizationName, AUTHORITY)?, authority_key);
        let mut server = named(vec![name.to_string()], DnType::CommonName, &format!("{name:.64}"))?;
        let year = jiff::Timestamp::now().strftime("%Y").to_string().parse::<i32>()?;
        server.not_before = rcgen::date_time_ymd(year - 1, 1, 1);
        server.not_after = rcgen::date_time_ymd(year + 9, 1, 1);
        server.is_ca = IsCa::ExplicitNoCa;
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        server.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let chain = vec![server.signed_by(&key, &authority)?.der().clone()];
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let mut config = ServerConfig::builder_with_provider(ring())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        config.alpn_protocols = vec![HTTP2.into(), HTTP1.into()];
        config.send_tls13_tickets = 0;
        Ok(config)
    }

    pub fn client(&self, offers_http2: bool) -> Option<Arc<ClientConfig>> {
        let clients = self.clients.get_or_init(|| {
            let own: Vec<_> = CertificateDer::pem_slice_iter(self.certificates.as_bytes()).flatten().collect();
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(CertificateDer::pem_file_iter(PUBLIC_AUTHORITIES).ok()?.flatten());
            roots.add_parsable_certificates(own.clone());
            let verifier = Arc::new(Verifier {
                usual: WebPkiServerVerifier::builder_with_provider(roots.into(), ring()).build().ok()?,
                own,
            });
            let config = ClientConfig::builder_with_provider(ring()).with_safe_default_protocol_versions().ok()?;
            let config = config.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
            Some([&[HTTP1][..], &[HTTP2, HTTP1]].map(|protocols| {
                let mut config = config.clone();
                config.alpn_protocols = protocols.iter().map(|it| it.to_vec()).collect();
                Arc::new(config)
            }))
        });
        Some(clients.as_ref()?[usize::from(offers_http2)].clone())
    }
}

/// Like OpenSSL, it also takes a server whose own, self-signed certificate the user has listed.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    own: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        stapled: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual.verify_server_cert(certificate, chain, name, stapled, now) {
            // That it is marked as an authority. One that has expired fails earlier, and with another error.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if self.own.contains(certificate) => {
                verify_server_name(&certificate.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verified => verified,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
