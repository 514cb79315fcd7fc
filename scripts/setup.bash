# Sourced by demo, run and test. Sets up whatever is missing under .workspace/, then puts ROS, the
# package and its executables on the path. Each step leaves a stamp only once it has finished.
set -euo pipefail

root=$(cd -P "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
ros=wheels
[[ -n ${ROS_DISTRO:-} && -n ${AMENT_PREFIX_PATH:-} ]] && ros=$ROS_DISTRO
workspace=$root/.workspace/$ros
venv=$workspace/venv
python=$venv/bin/python
log=$workspace/setup.log

fail() {
  echo "set-up: $*" >&2
  exit 1
}

# Print the first interpreter that suits the ROS in use.
find_python() {
  local candidate check candidates=(python3 /usr/bin/python3)
  if [[ $ros == wheels ]]; then
    check='import sys; assert (3, 10) <= sys.version_info[:2] <= (3, 13)'
    candidates+=(python3.{13,12,11,10})
  else
    check='import sys, rclpy.node; assert sys.version_info >= (3, 10)'
  fi
  [[ -n ${PYTHON:-} ]] && candidates=("$PYTHON")
  for candidate in "${candidates[@]}"; do
    "$candidate" -c "$check; print(sys.executable)" 2> /dev/null && return
  done
  [[ $ros == wheels ]] && fail 'install Python 3.10 to 3.13, or set PYTHON to one, or source a ROS 2'
  fail "found no Python of 3.10 or later that imports the rclpy of ROS $ros: set PYTHON to it"
}

# Name what the system lacks before anything is downloaded.
check_system() {
  local base=$1 module
  "$base" -c 'import ensurepip' 2> /dev/null ||
    fail "$base cannot make a virtual environment: sudo apt install python3-venv"
  if [[ $ros != wheels ]]; then
    for module in cv_bridge diagnostic_msgs sensor_msgs std_srvs tf2_msgs vision_msgs visualization_msgs; do
      "$base" -c "import importlib.util as util; assert util.find_spec('$module')" 2> /dev/null ||
        fail "ROS $ros lacks $module: sudo apt install ros-$ros-${module//_/-}"
    done
    return
  fi
  { command -v "${CC:-cc}" && command -v "${CXX:-c++}"; } > /dev/null ||
    fail 'the message types need a C and a C++ compiler: sudo apt install build-essential'
  [[ -f $("$base" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] ||
    fail "the message types need the headers of $base: sudo apt install python3-dev"
}

make_venv() {
  local options=(--clear)
  [[ $ros == wheels ]] || options+=(--system-site-packages)
  "$base" -m venv "${options[@]}" "$venv"
  rm -rf "$workspace"/{libraries,messages,package}.done
}

install_libraries() {
  local extra=(-r "$root/scripts/ros-wheels.txt")
  if [[ $ros != wheels ]]; then
    # The system's cv_bridge is compiled against this major version of NumPy.
    extra=("$("$python" -c 'import numpy; print("numpy==%s.*" % numpy.__version__.split(".")[0])')")
    # Ubuntu 22.04's pip would build with the system's setuptools, which is too old.
    "$python" -m pip install 'pip>=24'
  fi
  # pip can mistake a library that it half wrote for a whole one: if it is cut off, start afresh.
  mv "$workspace/venv.done" "$workspace/venv.busy"
  # torch needs setuptools 77 or later, and colcon one before 80. Those need a newer packaging
  # than Ubuntu 22.04's, and don't say so.
  "$python" -m pip install --editable "$root[test,lint]" \
    colcon-common-extensions 'setuptools>=77.0.3,<80' 'packaging>=24.2' "${extra[@]}"
  mv "$workspace/venv.busy" "$workspace/venv.done"
}

build_messages() {
  # rosidl cannot build in a path with a space, so it sees the clone through a scratch folder.
  local scratch package
  scratch=$(mktemp -d /tmp/surgtool.XXXXXX)
  trap "rm -rf $scratch" EXIT
  ln -s "$venv" "$scratch/venv"
  cp -r "$root/scripts" "$scratch/source"
  export AMENT_PREFIX_PATH=$scratch/venv CMAKE_PREFIX_PATH=$scratch/venv PATH=$scratch/venv/bin:$PATH
  for package in vision_msgs tf2_msgs; do
    cmake -S "$scratch/source/$package" -B "$scratch/$package" -G Ninja -Wno-dev \
      -DBUILD_TESTING=OFF -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$scratch/venv" \
      -DPython3_EXECUTABLE="$scratch/venv/bin/python"
    cmake --build "$scratch/$package" --target install
  done
}

# colcon VERB ARGUMENT..., on this package alone.
colcon_here() {
  "$python" -m colcon --log-base "$workspace/log" "$@" --paths "$root" --base-paths "$root" \
    --build-base "$workspace/build" --install-base "$workspace/install" --merge-install
}

build_package() {
  rm -rf "$workspace"/{build,install}
  colcon_here build --symlink-install
  # pip's launchers, unlike these, survive a space in the interpreter's path.
  for launcher in "$workspace"/install/lib/surgtool_detector/*; do
    ln -sf "$venv/bin/${launcher##*/}" "$launcher"
  done
}

# is_done NAME STATE: whether the step last finished with the same inputs.
is_done() {
  [[ -f $workspace/$1.done && $(< "$workspace/$1.done") == "$2" ]]
}

# step NAME STATE WORDS FUNCTION
step() {
  is_done "$1" "$2" && return
  echo "set-up: $3" >&2
  rm -f "$workspace/$1.done"
  # In a condition, bash would ignore errors inside the function.
  set +e
  (set -e; "$4") >> "$log" 2>&1 < /dev/null
  local status=$?
  set -e
  ((status == 0)) || { tail -n 15 "$log" >&2; fail "failed while $3; all of it is in $log"; }
  echo "$2" > "$workspace/$1.done"
}

set_up() (
  cd "$root"
  unset _ROS_WHEELS_BOOTSTRAP_COMPLETE
  [[ $(uname -s) == Linux ]] || fail 'this needs Linux; elsewhere, `pip install .` gives all but the node'
  mkdir -p "$workspace"
  exec 9> "$workspace/lock"
  flock -n 9 || { echo 'set-up: waiting for another set-up of this clone' >&2; flock 9; }

  [[ -x $python ]] || rm -f "$workspace/venv.done"
  if ! is_done venv "$root"; then
    base=$(PATH=${PATH//"$venv/bin:"/} find_python)
    check_system "$base"
    step venv "$root" 'making a virtual environment' make_venv
  fi
  step libraries "$(cksum setup.py scripts/ros-wheels.txt)${SURGTOOL_LIGHT:-}" \
    'installing libraries (some minutes and 3 GB, the first time)' install_libraries
  if [[ $ros == wheels ]]; then
    step messages "$(cksum scripts/messages.cmake scripts/*_msgs/msg/*)" \
      'building the message types' build_messages
  fi
  step package "$(cksum setup.{py,cfg} package.xml; echo launch/*.py config/*)" \
    'building the package' build_package
)

set_up

export VIRTUAL_ENV=$venv PATH=$venv/bin:$PATH
if [[ $ros == wheels ]]; then
  export AMENT_PREFIX_PATH=$workspace/install:$venv
  if [[ -z ${ROS_AUTOMATIC_DISCOVERY_RANGE:-}${ROS_LOCALHOST_ONLY:-} ]]; then
    export ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST
  fi
  unset _ROS_WHEELS_BOOTSTRAP_COMPLETE
else
  export AMENT_PREFIX_PATH=$workspace/install:$AMENT_PREFIX_PATH
fi
