# shellcheck shell=bash
# Servers other than the default one. Each function installs one and prints its pg_config.

# shellcheck source=scripts/lib/packages.sh
. scripts/lib/packages.sh

# Not under root's home, which the server's user cannot read.
servers_folder() {
	if [ "$(id -u)" = 0 ]; then echo /var/cache/fpgaml; else echo "${XDG_CACHE_HOME:-$HOME/.cache}/fpgaml"; fi
}

# From the distribution if that has it, or else from conda-forge.
install_major() {
	local major=$1 prefix=/usr/lib/postgresql/$1

	if [ -x "$prefix/bin/postgres" ] || has_package "postgresql-$major"; then
		[ -x "$prefix/bin/postgres" ] || install_server "$major"
		install_packages "postgresql-server-dev-$major"
	else
		prefix=$(servers_folder)/$major
		if [ ! -x "$prefix/bin/postgres" ]; then
			command -v micromamba >/dev/null ||
				fail "PostgreSQL $major needs micromamba, or the package postgresql-$major"
			echo "Installing PostgreSQL $major from conda-forge" >&2
			quietly micromamba create -y -p "$prefix" -c conda-forge "postgresql=$major"
		fi
	fi
	echo "$prefix/bin/pg_config"
}

# Downloads the source of one of the distribution's packages, with no change to apt's settings.
download_source() {
	local options=(-o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
		-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD")

	mkdir -p lists/partial
	# shellcheck disable=SC2016
	apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Component: main' \
		"Origin: $(dpkg-vendor --query Vendor)" | sort -u >sources.list
	quietly apt-get "${options[@]}" update
	quietly apt-get "${options[@]}" source "$1"
}

# No package has assertions on, so this builds the distribution's source. It takes minutes, once.
install_asserting_server() (
	prefix=$(servers_folder)/asserting
	if [ ! -f "$prefix/complete" ]; then
		echo "Building PostgreSQL with assertions" >&2
		install_packages gcc make libc6-dev dpkg-dev bison flex pkg-config libicu-dev
		refresh_package_lists
		work=$(mktemp -d)
		trap 'rm -rf "$work"' EXIT
		cd "$work" || exit
		download_source "postgresql-$(default_major)"
		cd postgresql-*/ || exit
		quietly ./configure --prefix="$prefix" --enable-cassert --with-icu --without-readline \
			--without-zlib CFLAGS=-Og
		quietly make -j "$(nproc)" install
		quietly make -C contrib/postgres_fdw install
		quietly make -C contrib/citext install
		touch "$prefix/complete"
	fi
	echo "$prefix/bin/pg_config"
)
