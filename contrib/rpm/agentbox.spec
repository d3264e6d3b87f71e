# To build, from a release tarball: rpmbuild -tb agentbox-VERSION.tar.gz
Name:           agentbox
Version:        0.1.0
Release:        1%{?dist}
Summary:        OCI runtime for code that AI agents write
License:        Apache-2.0
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  gcc make pkgconfig
BuildRequires:  glibc-static libcap-devel libcmocka-devel libseccomp-devel systemd-devel yajl-devel
BuildRequires:  http-parser-devel openssl-devel
# These two are loaded at run time, so rpm does not see them.
Requires:       libseccomp%{?_isa} >= 2.5
Requires:       systemd-libs%{?_isa}
Recommends:     ca-certificates
Recommends:     python3-aiohttp
Recommends:     shadow-utils
Recommends:     skopeo
Recommends:     umoci
Suggests:       wasmedge

%description
agentbox stands where runc or crun stands, under Docker, Podman, containerd
or CRI-O. By default a container gets no network, a read-only root, a limit
on processes and a strict seccomp filter.

Run "agentbox install ENGINE" to register it with an engine.

%prep
%autosetup

%build
%configure --enable-secrets
%make_build

%install
%make_install

%check
# The black-box tests need root.
%make_build check UNIT_ONLY=1

%files
%license LICENSE
%doc README.md docs/*.md
%{_bindir}/agentbox
%{_bindir}/agentbox-dev
%{_bindir}/agentbox-oci
%{_bindir}/agentbox-service
%{_bindir}/agentbox-strict
%{_bindir}/agentbox-gvisor
%{_bindir}/agentbox-microvm
%{_bindir}/agentbox-wasm
%{_libexecdir}/agentbox/
%{_mandir}/man1/agentbox.1*
%{_mandir}/man5/agentbox-profile.5*
%{_datadir}/agentbox/
%{_datadir}/bash-completion/completions/agentbox
%{_datadir}/zsh/site-functions/_agentbox

%changelog
* Fri Dec 25 2026 The agentbox maintainers <maintainers@example.com> - 0.1.0-1
- First release.
