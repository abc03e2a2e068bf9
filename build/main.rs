//! The build script. It compiles Chancery's own protos, and prepares two things from Envoy's proto
//! descriptors: a copy for printing resources as JSON, and the code that checks Envoy's validation
//! rules (see [`constraints`]). Nothing needs `protoc`.

mod constraints;

use std::{env, error::Error, fs, path::PathBuf};

use cargo_metadata::MetadataCommand;
use prost::Message;
use prost_types::FileDescriptorSet;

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

    // `envoy-types` ships its descriptors in its source folder, but does not export them.
    let file = envoy_types_dir()?.join("src/generated/types.bin");
    let descriptors = fs::read(&file).map_err(|error| format!("{}: {error}", file.display()))?;
    fs::write(out.join("constraints.rs"), constraints::generate(&descriptors)?)?;
    // Decoding drops the custom options, which only the constraints need.
    let mut envoy = FileDescriptorSet::decode(&*descriptors)?;
    // Source comments make up three quarters of the descriptors.
    envoy.file.iter_mut().for_each(|file| file.source_code_info = None);
    // We send `FilterConfig.config` only as an empty `Any`, to enable a filter on a route. An `Any`
    // without a type cannot be printed as JSON, so the field is given an empty message type.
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

/// The source folder of `envoy-types`: `ENVOY_TYPES_DIR` if it is set, or else where Cargo says.
fn envoy_types_dir() -> Result<PathBuf, Box<dyn Error>> {
    if let Some(folder) = env::var_os("ENVOY_TYPES_DIR") {
        return Ok(folder.into());
    }
    let metadata = MetadataCommand::new()
        .other_options(["--locked".into(), "--filter-platform".into(), env::var("TARGET")?])
        .exec()
        .map_err(|error| format!("set ENVOY_TYPES_DIR to the source of envoy-types: {error}"))?;
    let package = metadata.packages.iter().find(|package| package.name == "envoy-types");
    let folder = package.and_then(|package| package.manifest_path.parent());
    Ok(folder.ok_or("envoy-types is not among the dependencies")?.into())
}
