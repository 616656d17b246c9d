/* Values of Treatment.around for the calls that start and end MPI. */
#pragma once

#include "call.h"

int initialises(Call *call);
int finalises(Call *call);
int starts_session(Call *call);
