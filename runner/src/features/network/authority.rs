//! Makes the certificate authority of one run. Its key goes to the gateway, which certifies names as it needs them.

use anyhow::Result;
use hole_compiler::bind::network::Authority;
use hole_compiler::delivery::AUTHORITY;
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, KeyPair, KeyUsagePurpose};

/// A kept sandbox may run for long, and the key is gone when it stops.
const YEARS_VALID: i32 = 10;

pub(super) fn create() -> Result<Authority> {
    let (mut authority, key) = (CertificateParams::default(), KeyPair::generate()?);
    authority.distinguished_name = DistinguishedName::new();
    authority.distinguished_name.push(DnType::OrganizationName, AUTHORITY);
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    // From last year, since the clock of an engine's virtual machine can lag.
    let year = jiff::Timestamp::now().strftime("%Y").to_string().parse::<i32>()?;
    authority.not_before = rcgen::date_time_ymd(year - 1, 1, 1);
    authority.not_after = rcgen::date_time_ymd(year + YEARS_VALID, 1, 1);
    Ok(Authority { certificate: authority.self_signed(&key)?.pem(), key: Some(key.serialize_pem()) })
}
