//! Compiles our protos, and reads Envoy's descriptors and constraints. Nothing needs `protoc`.

mod constraints;

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;
use prost_types::FileDescriptorSet;

/// Must be the version that `Cargo.toml` pins.
const ENVOY_TYPES: &str = "envoy-types-0.7.7";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    println!("cargo::rerun-if-env-changed=ENVOY_TYPES_DIR");
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let admin = protox::compile(["chancery/admin/v1/admin.proto"], ["proto"])?;
    fs::write(out.join("admin.bin"), admin.encode_to_vec())?;
    tonic_prost_build::configure()
        .btree_map(".")
        .message_attribute(".", r#"#[derive(serde::Serialize)] #[serde(rename_all = "camelCase")]"#)
        .compile_fds(admin)?;
    tonic_prost_build::compile_fds(protox::compile(
        ["chancery/replica/v1/replica.proto"],
        ["proto"],
    )?)?;

    let descriptors = envoy_descriptors()?;
    fs::write(out.join("constraints.rs"), constraints::generate(&descriptors)?)?;
    // This drops the options that the constraints come from.
    let mut envoy = FileDescriptorSet::decode(&*descriptors)?;
    // Comments are three quarters of it.
    envoy.file.iter_mut().for_each(|file| file.source_code_info = None);
    // We send this `Any` only empty, to switch a filter on, and an empty one cannot be printed.
    let messages = envoy
        .file
        .iter_mut()
        .filter(|it| it.package() == "envoy.config.route.v3")
        .flat_map(|it| &mut it.message_type);
    for wrapper in messages.filter(|it| it.name() == "FilterConfig") {
        wrapper.field[0].type_name = Some(".envoy.config.route.v3.NonForwardingAction".into());
    }
    Ok(fs::write(out.join("envoy.bin"), envoy.encode_to_vec())?)
}

/// `envoy-types` ships its descriptors without exporting them, so they are read from its source.
fn envoy_descriptors() -> Result<Vec<u8>, String> {
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    let registries = cargo_home.and_then(|home| fs::read_dir(home.join("registry/src")).ok());
    let unpacked = registries.into_iter().flatten().flatten().map(|it| it.path().join(ENVOY_TYPES));
    let given = env::var_os("ENVOY_TYPES_DIR").map(PathBuf::from);
    (given.into_iter().chain(unpacked).chain(["vendor/envoy-types".into()]))
        .find_map(|folder| fs::read(folder.join("src/generated/types.bin")).ok())
        .ok_or(format!(
            "cannot find the source of {ENVOY_TYPES}: set ENVOY_TYPES_DIR to its folder"
        ))
}
