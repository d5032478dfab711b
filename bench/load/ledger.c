#include "bench/load/ledger.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct ledger *ledger_map(const char *path, bool starts_run)
{
    int file = -1;
    if (path != NULL) {
        file = open(path, O_RDWR | (starts_run ? O_CREAT | O_TRUNC : 0), 0644);
        if (file < 0 || ftruncate(file, sizeof(struct ledger)) != 0)
            err(EXIT_CANNOT_START, "%s", path);
    }
    int flags = path == NULL ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    struct ledger *ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, flags, file, 0);
    if (ledger == MAP_FAILED)
        err(EXIT_CANNOT_START, "mapping the ledger");
    if (path != NULL)
        close(file);
    if (starts_run)
        ledger->run = now_ns();
    return ledger;
}

bool ledger_record_outcome(struct ledger *ledger, int64_t number, bool accepted, size_t copies)
{
    uint16_t *fate = &ledger->fates[number];
    if (*fate & (LEDGER_ACCEPTED | LEDGER_REFUSED))
        return false;
    *fate |= accepted ? LEDGER_ACCEPTED : LEDGER_REFUSED;
    if (accepted)
        ledger->missing += (int64_t)copies - __builtin_popcount(*fate / LEDGER_ARRIVED);
    return true;
}

bool ledger_record_arrival(struct ledger *ledger, int64_t number, size_t copy)
{
    uint16_t *fate = &ledger->fates[number], arrived = (uint16_t)(LEDGER_ARRIVED << copy);
    if (*fate & arrived)
        return false;
    if (*fate & LEDGER_ACCEPTED)
        ledger->missing--;
    *fate |= arrived;
    return true;
}
