/* Values of Treatment.around for the calls that start MPI. */
#pragma once

#include "call.h"

int initialises(Call *call);
int starts_session(Call *call);
